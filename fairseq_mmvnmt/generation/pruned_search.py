"""Beam search for the best translation alone, which drops hypotheses that have fallen far behind.

How many are left is known only on the host, so this suits a CPU. Their lists are NumPy's, whose
calls cost less than torch's. With a wide enough margin it finds what `beam_search` ranks first.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.generation.beam_search import SearchOptions, constrain
from fairseq_mmvnmt.generation.ensemble import Ensemble, join_blocks
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.likely_words import Likely, RoughSoftmax, likely_among
from fairseq_mmvnmt.modules.backbone import Backbone, Memory, State
from fairseq_mmvnmt.modules.narrow_weights import ByteLayer
from fairseq_mmvnmt.text.vocabulary import EOS

Indices = NDArray[np.int64]
Scores = NDArray[np.float32]

_WORTH_ROUNDING = 32  # rows, below which the 8-bit product's start-up costs more than it saves


def margin_for(beam: int) -> float:
    """In nats. A wider beam finds winners that were once further behind."""
    return 1.9 + 0.6 * math.log(beam)


class _Hypotheses(NamedTuple):
    """Those of one step. A sentence's are adjacent, best first."""

    sentences: Indices
    parents: Indices  # among those of the step before
    words: Indices
    totals: Scores

    def select(self, rows: Indices | NDArray[np.bool_]) -> "_Hypotheses":
        sentences, parents, words, totals = self
        return _Hypotheses(sentences[rows], parents[rows], words[rows], totals[rows])

    def ranks(self) -> Indices:
        """Each one's place in its sentence, from 0."""
        return np.arange(self.sentences.size) - self.sentences.searchsorted(self.sentences)

    def continued(self, likely: Likely, to_beat: Scores, margin: float) -> "_Hypotheses":
        """Those within the margin of their sentence's best, and of `to_beat` (batch,)."""
        sentences, totals = self.sentences[likely.rows], self.totals[likely.rows] + likely.log_probs
        np.maximum.at(to_beat, sentences, totals)
        near = (totals >= to_beat[sentences] - margin).nonzero()[0]
        order = near[np.lexsort((-totals[near], sentences[near]))]
        return _Hypotheses(sentences, likely.rows, likely.words, totals).select(order)


class _Finished:
    """Each sentence's best translation so far, and how much of its beam has ended."""

    def __init__(self, batch: int, beam: int) -> None:
        self.best_scores = np.full(batch, -np.inf, np.float32)
        self._beam, self._shares = beam, np.zeros(batch)
        self._endings: dict[int, tuple[int, int, float]] = {}  # the step, the parent, the total

    def take_from(self, found: _Hypotheses, step: int, scale: float) -> _Hypotheses:
        """Record those that end, and return the others, of sentences that are not yet done.

        The exact search stops when a whole beam has ended. Those that were dropped are taken to
        end as often as those that are left, or translations would come out longer.
        """
        ends, left = found.words == EOS, np.bincount(found.sentences)
        ended = found.select(ends & (found.ranks() < self._beam))
        for sentence, parent, _, total in zip(*ended, strict=True):
            self._shares[sentence] += 1 / min(left[sentence], self._beam)
            if total / scale > self.best_scores[sentence]:
                self.best_scores[sentence] = total / scale
                self._endings[sentence] = step, parent, total
        return found.select(~ends & (self._shares[found.sentences] < 1 - 1e-9))

    def best(self, sentence: int, steps: Sequence[_Hypotheses]) -> Hypothesis:
        length, row, total = self._endings[sentence]
        tokens, totals = [EOS], [total]
        for step in steps[length:0:-1]:
            tokens.append(step.words[row])
            totals.append(step.totals[row])
            row = step.parents[row]
        by_word = np.diff(np.array([0, *totals[::-1]], np.float32))
        parts = np.array(tokens[::-1]), np.array(self.best_scores[sentence]), by_word
        return Hypothesis(*map(torch.from_numpy, parts))


class PrunedSearch:
    """Holds the weights as they are now."""

    def __init__(self, backbones: Sequence[Backbone]) -> None:
        self._ensemble = Ensemble(backbones)

    @torch.inference_mode()
    def __call__(
        self, memories: Sequence[Memory], options: SearchOptions, margin: float
    ) -> list[Hypothesis]:
        """A hypothesis is dropped once it is `margin` nats behind the best of its sentence."""
        batch, beam = memories[0].real.size(0), options.beam
        memories = [memory.for_search() for memory in memories]
        states, sentences = self._ensemble.initial_states(memories), np.arange(batch)
        steps = [_Hypotheses(sentences, sentences, sentences, np.zeros(batch, np.float32))]
        finished = _Finished(batch, beam)
        for step in range(options.max_length + 1):
            live = steps[-1]
            if batch == 1:  # whose hypotheses all share its memory as it is
                words = torch.from_numpy(live.words) if step else None
                states, readouts = self._ensemble.advance(memories, words, states)
                likely = self._likely(readouts, step, options, margin)
            else:
                states, likely = self._in_blocks(memories, states, live, step, options, margin)
            # A finished translation competes with the total that its score would have by now.
            scale = (step + 1) ** options.length_penalty
            found = live.continued(likely, finished.best_scores * scale, margin)
            if EOS in found.words:
                found = finished.take_from(found, step, scale)
            if found.words.size == 0:
                break
            steps.append(found.select(found.ranks() < beam) if found.words.size > beam else found)
            parents = torch.from_numpy(steps[-1].parents)
            states = [state.reorder(parents) for state in states]
        return [finished.best(sentence, steps) for sentence in range(batch)]

    def _in_blocks(
        self,
        memories: Sequence[Memory],
        states: list[State],
        live: _Hypotheses,
        step: int,
        options: SearchOptions,
        margin: float,
    ) -> tuple[list[State], Likely]:
        """Advance every hypothesis, and find what may follow it."""
        count, at_once = live.words.size, self._ensemble.rows_at_once
        advanced, found = [], []
        for start in range(0, count, at_once):
            stop = start + at_once
            sentences = torch.from_numpy(live.sentences[start:stop])
            block, readouts = self._ensemble.advance(
                [memory.for_rows(sentences) for memory in memories],
                torch.from_numpy(live.words[start:stop]) if step else None,
                [state.between(start, stop) for state in states],
            )
            likely = self._likely(readouts, step, options, margin)
            advanced.append(block)
            found.append(likely._replace(rows=likely.rows + start))
        return join_blocks(advanced), Likely(*map(np.concatenate, zip(*found, strict=True)))

    def _likely(
        self, readouts: Sequence[Tensor], step: int, options: SearchOptions, margin: float
    ) -> Likely:
        free = options.min_length <= step < options.max_length and not options.unk_penalty
        rough = self._rough if free and readouts[0].size(0) >= _WORTH_ROUNDING else None
        if rough and (likely := rough.likely(readouts, margin)):
            return likely
        log_probs = self._ensemble.log_probs(readouts)
        constrain(log_probs, step, None, options)
        return likely_among(log_probs, margin, 2 * options.beam)

    @cached_property
    def _rough(self) -> RoughSoftmax | None:
        layers = [backbone.softmax_layer() for backbone in self._ensemble.backbones]
        return RoughSoftmax(layers) if ByteLayer.is_available() else None
