"""BLEU statistics of many candidates against the same references, counted with NumPy."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

from fairseq_mmvnmt.evaluation.metrics import bleu_metric

ORDER = 4
Counts = NDArray[np.int64]  # (candidates, 10): length, the reference's, 4 matches, 4 totals


class CandidateBleu:
    """With `smooth`, the numbers of `sacrebleu.sentence_bleu`; without, of multi-bleu.perl."""

    def __init__(self, tokenize: str, smooth: bool = True, lowercase: bool = False) -> None:
        self._smooth, self._lowercase = smooth, lowercase
        self.metric = bleu_metric(tokenize, lowercase)
        self._split = (
            str.split if tokenize == "none" else lambda s: self.metric.tokenizer(s.rstrip()).split()
        )

    def statistics(self, candidates: Sequence[str], references: Sequence[str]) -> Counts:
        if self._lowercase:
            candidates, references = ([s.lower() for s in x] for x in (candidates, references))
        wanted = [self._split(reference) for reference in references]
        # A word's number is 0 if no reference has it. So is the gap after each candidate.
        words = {word: i for i, word in enumerate(dict.fromkeys(itertools.chain(*wanted)), 1)}
        split = [[*self._split(candidate), ""] for candidate in candidates]
        sizes = np.fromiter(map(len, split), np.int64)
        flat = itertools.chain.from_iterable(split)
        tokens = np.fromiter(map(words.get, flat, itertools.repeat(0)), np.int64)
        owner = np.repeat(np.arange(len(split)), sizes)

        counts = np.zeros((len(split), 2 + 2 * ORDER), np.int64)
        counts[:, 0] = lengths = sizes - 1
        choices = np.sort([len(reference) for reference in wanted])
        counts[:, 1] = choices[np.abs(lengths[:, None] - choices).argmin(1)]
        counts[:, 2 + ORDER :] = np.maximum(lengths[:, None] - np.arange(ORDER), 0)

        # An n-gram's key is its first n - 1 words' number among the references', and its last word.
        base = len(words) + 1
        known = [np.array([words[word] for word in reference], np.int64) for reference in wanted]
        known_grams = [np.zeros_like(reference) for reference in known]
        starts = np.flatnonzero(tokens)
        grams = np.zeros_like(starts)
        for n in range(ORDER):
            keys = [g[: len(r[n:])] * base + r[n:] for g, r in zip(known_grams, known, strict=True)]
            table = np.unique(np.concatenate(keys))
            if not len(table):
                break
            known_grams = [np.searchsorted(table, key) for key in keys]
            most = np.max([np.bincount(g, minlength=len(table)) for g in known_grams], axis=0)
            asked = grams * base + tokens[starts + n]
            grams = np.searchsorted(table, asked).clip(max=len(table) - 1)
            matched = table[grams] == asked
            starts, grams = starts[matched], grams[matched]
            cells, times = np.unique(owner[starts] * len(table) + grams, return_counts=True)
            clipped = np.minimum(times, most[cells % len(table)])
            counts[:, 2 + n] = np.bincount(cells // len(table), clipped, len(split))
        return counts

    def sentence_scores(self, counts: Counts) -> NDArray[np.float64]:
        """sacrebleu scores each distinct row, so that ties fall exactly as they do there."""
        rows = list(map(tuple, counts.tolist()))
        method = "exp" if self._smooth else "none"
        scores = {row: _bleu(row, method, effective_order=self._smooth) for row in set(rows)}
        return np.array([scores[row] for row in rows])


def corpus_score(totals: Sequence[float]) -> float:
    """From the sum of the chosen candidates' statistics."""
    return _bleu(totals, "exp", effective_order=False)


def _bleu(row: Sequence[float], smoothing: str, effective_order: bool) -> float:
    length, reference, *rest = map(int, row)
    return BLEU.compute_bleu(
        rest[:ORDER], rest[ORDER:], length, reference, smoothing, None, effective_order
    ).score
