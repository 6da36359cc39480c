"""A share of cases, with an interval that allows for cases that have the same photograph."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Share:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def share_over_photographs(outcomes: ArrayLike, photographs: ArrayLike) -> Share:
    """The mean of `outcomes`, each from 0 to 1, with Wilson's interval.

    The cases count as so many independent ones as would vary as much as the photographs do. Unlike
    a bootstrap's, the interval keeps a width at 0% and 100%.
    """
    outcomes = np.asarray(outcomes, float)
    _, group = np.unique(photographs, return_inverse=True)
    mean, cases, groups = float(outcomes.mean()), len(outcomes), int(group.max()) + 1
    spread = float(np.square(np.bincount(group, outcomes - mean)).sum())
    independent: float = groups
    if spread > 1e-12:
        variance = spread / cases**2 * groups / (groups - 1)
        independent = min(cases, mean * (1 - mean) / variance)
    slack = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / independent
    centre, half = mean + slack / 2, math.sqrt(slack * (mean * (1 - mean) + slack / 4))
    return Share(mean, max(0, (centre - half) / (1 + slack)), min(1, (centre + half) / (1 + slack)))
