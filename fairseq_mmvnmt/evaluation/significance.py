"""Whether two systems' scores on the same sentences differ by more than chance."""

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.evaluation.metrics import Measured

SIGNIFICANT = 0.01
TRIALS = 10_000
_TRIALS_AT_ONCE = 100


def paired_p_value(
    first: Measured, second: Measured, groups: NDArray[np.int64], seed: int = 1
) -> float:
    """Two-sided approximate randomisation: how often swapping outputs gives as large a gap.

    Sentences with the same number in `groups`, such as captions of one image, swap together.
    """
    _, group = np.unique(groups, return_inverse=True)
    swaps = np.zeros((group.max() + 1, first.statistics.shape[1]))
    np.add.at(swaps, group, second.statistics - first.statistics)
    gap = abs(first.score - second.score)
    if gap == 0:
        return 1.0
    totals = first.statistics.sum(0), second.statistics.sum(0)
    random, as_large = np.random.default_rng(seed), 0
    for _ in range(TRIALS // _TRIALS_AT_ONCE):
        moved = random.integers(2, size=(_TRIALS_AT_ONCE, len(swaps))) @ swaps
        for a, b in zip((totals[0] + moved).tolist(), (totals[1] - moved).tolist(), strict=True):
            as_large += abs(first.from_totals(a) - first.from_totals(b)) >= gap * (1 - 1e-9)
    return (as_large + 1) / (TRIALS + 1)
