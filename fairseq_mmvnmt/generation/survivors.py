"""The lists of the pruned search. They are NumPy's, whose calls cost less than torch's."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.likely_words import Likely
from fairseq_mmvnmt.text.vocabulary import EOS

Indices = NDArray[np.int64]
Scores = NDArray[np.float32]


class Survivors(NamedTuple):
    """The hypotheses of one step. A sentence's are adjacent, best first."""

    sentences: Indices
    parents: Indices  # among those of the step before
    words: Indices
    totals: Scores

    def select(self, rows: Indices | NDArray[np.bool_]) -> "Survivors":
        sentences, parents, words, totals = self
        return Survivors(sentences[rows], parents[rows], words[rows], totals[rows])

    def ranks(self) -> Indices:
        """Each one's place in its sentence, from 0."""
        return np.arange(self.sentences.size) - self.sentences.searchsorted(self.sentences)

    def continued(self, likely: Likely, to_beat: Scores, margins: Scores) -> "Survivors":
        """Those within their sentence's margin of its best and of `to_beat`, each (batch,)."""
        sentences, totals = self.sentences[likely.rows], self.totals[likely.rows] + likely.log_probs
        np.maximum.at(to_beat, sentences, totals)
        near = (totals >= (to_beat - margins)[sentences]).nonzero()[0]
        order = near[np.lexsort((-totals[near], sentences[near]))]
        return Survivors(sentences, likely.rows, likely.words, totals).select(order)


class Record:
    """Every step's survivors, and each sentence's best translation so far."""

    def __init__(self, batch: int, beam: int) -> None:
        self.best_scores = np.full(batch, -np.inf, np.float32)
        self._beam, self._ended_shares = beam, np.zeros(batch)
        self._endings: dict[int, tuple[int, float]] = {}  # its last node, and its total
        # Small arrays that outlive a step would pin the heap, which then grows by each step's work.
        self._nodes: list[tuple[int, int, float]] = []  # the node before, the word, the total
        self._first = -batch  # the number of the last step's first node; below 0 at the start

    def add(self, found: Survivors, scale: float) -> Survivors:
        """Returns those that go on. A score is a total divided by `scale`."""
        if EOS in found.words:
            found = self._unfinished(found, scale)
        if found.words.size > self._beam:
            found = found.select(found.ranks() < self._beam)
        before, self._first = found.parents + self._first, len(self._nodes)
        self._nodes += zip(
            before.tolist(), found.words.tolist(), found.totals.tolist(), strict=True
        )
        return found

    def best(self, sentence: int) -> Hypothesis:
        node, total = self._endings[sentence]
        tokens, totals = [EOS], [total]
        while node >= 0:
            node, word, total = self._nodes[node]
            tokens.append(word)
            totals.append(total)
        by_word = np.diff(np.array([0, *totals[::-1]], np.float32))
        parts = np.array(tokens[::-1]), np.array(self.best_scores[sentence]), by_word
        return Hypothesis(*map(torch.from_numpy, parts))

    def _unfinished(self, found: Survivors, scale: float) -> Survivors:
        """The exact search leaves a sentence once a whole beam has ended.

        Those that were dropped are taken to end as often as those that are left, or
        translations would come out longer.
        """
        ends, left = found.words == EOS, np.bincount(found.sentences)
        ended = found.select(ends & (found.ranks() < self._beam))
        for sentence, parent, _, total in zip(*(field.tolist() for field in ended), strict=True):
            self._ended_shares[sentence] += 1 / min(left[sentence], self._beam)
            if total / scale > self.best_scores[sentence]:
                self.best_scores[sentence] = total / scale
                self._endings[sentence] = parent + self._first, total
        return found.select(~ends & (self._ended_shares[found.sentences] < 1 - 1e-9))
