"""Whether two systems' scores on the same sentences differ by more than chance."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.evaluation.metrics import Measured, pooled

SIGNIFICANT = 0.01
TRIALS = 10_000
_TRIALS_AT_ONCE = 10


def paired_p_value(
    first: Measured, second: Measured, groups: NDArray[np.int64], seed: int = 1
) -> float:
    """Two-sided approximate randomisation: how often swapping outputs gives as large a gap.

    Sentences with the same number in `groups`, such as captions of one image, swap together.
    """
    return p_value_over_runs([first], [second], groups, seed)


def p_value_over_runs(
    first: Sequence[Measured], second: Sequence[Measured], groups: NDArray[np.int64], seed: int = 1
) -> float:
    """How often other sentences and other seeds together give as large a gap by chance.

    Each trial adds a draw of the seeds' error, from Student's t, to the gap that swapping the
    pooled outputs gives. Where that error can be estimated in two ways, the smaller p is doubled.
    """
    ours, theirs = pooled(first), pooled(second)
    gap = abs(ours.score - theirs.score)
    if gap == 0:
        return 1.0
    random = np.random.default_rng(seed)
    by_sentences = _swapped_gaps(ours, theirs, groups, random)
    errors = _seed_errors(*(np.array([run.score for run in runs]) for runs in (first, second)))
    chance = [by_sentences + error * random.standard_t(df, TRIALS) for error, df in errors]
    counts = [int((abs(gaps) >= gap * (1 - 1e-9)).sum()) for gaps in chance or [by_sentences]]
    return min(1.0, len(counts) * (min(counts) + 1) / (TRIALS + 1))


def _swapped_gaps(
    first: Measured, second: Measured, groups: NDArray[np.int64], random: np.random.Generator
) -> NDArray[np.float64]:
    _, group = np.unique(groups, return_inverse=True)
    swaps = np.zeros((group.max() + 1, first.statistics.shape[1]))
    np.add.at(swaps, group, second.statistics - first.statistics)
    totals = first.statistics.sum(0), second.statistics.sum(0)
    gaps = []
    for _ in range(TRIALS // _TRIALS_AT_ONCE):
        moved = random.integers(2, size=(_TRIALS_AT_ONCE, len(swaps))) @ swaps
        for a, b in zip((totals[0] + moved).tolist(), (totals[1] - moved).tolist(), strict=True):
            gaps.append(first.from_totals(a) - first.from_totals(b))
    return np.array(gaps)


def _seed_errors(first: np.ndarray, second: np.ndarray) -> list[tuple[float, float]]:
    """The standard error of the gap between the runs' mean scores, and its degrees of freedom.

    One estimate is Welch's, for independent runs. With as many runs on each side there is also
    the paired one, for runs that share a seed or a parent. A single run shows no error.
    """
    parts = [
        (runs.var(ddof=1) / len(runs), len(runs) - 1) for runs in (first, second) if runs[1:].size
    ]
    if not (variance := sum(part for part, _ in parts)):
        return []
    errors = [(math.sqrt(variance), 1 / sum((part / variance) ** 2 / df for part, df in parts))]
    if len(first) == len(second):
        errors.append(((first - second).std(ddof=1) / math.sqrt(len(first)), len(first) - 1))
    return errors
