"""The one distinction that a contrastive set's pairs share, as a direction among text vectors.

A plain cosine has an opinion on every pair of synonyms, and each word has a bias of its own, so a
weight that lets the photograph choose Radfahrerin also lets it spoil other words. Along this
direction, photographs fall on two sides of one threshold, and most words do not differ at all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

_LEAST_SHARE = 0.25  # of the pairs' squared differences that the direction must account for
_SURE = 1 / 3  # of the way from the threshold to a reading's mean photograph


@dataclass(frozen=True)
class Contrast:
    direction: np.ndarray  # (width,) of length 1
    least_cosine: float  # with it, of a difference between words that counts
    threshold: float  # between the two readings' photographs, along it
    spread: float  # from there to the mean photograph of a reading

    @staticmethod
    def learnt(differences: np.ndarray, photographs: np.ndarray) -> "Contrast | None":
        """Each has a row a line: its correct word less its wrong one, and its photograph."""
        differences = _unit(differences)
        _, sizes, directions = np.linalg.svd(differences, full_matrices=False)
        cosines, places = differences @ directions[0], photographs @ directions[0]
        if sizes[0] ** 2 <= _LEAST_SHARE * len(differences) or len(set(cosines > 0)) < 2:
            return None
        high, low = float(places[cosines > 0].mean()), float(places[cosines <= 0].mean())
        if high <= low:  # the photographs do not show it
            return None
        least = float(np.median(abs(cosines))) / 2
        return Contrast(directions[0], least, (high + low) / 2, (high - low) / 2)

    def agreement(self, differences: np.ndarray, photograph: np.ndarray) -> np.ndarray:
        """From -1 to 1 for each change of word: whether it goes the photograph's way."""
        cosines = _unit(differences) @ self.direction
        shown = (photograph @ self.direction - self.threshold) / (self.spread * _SURE)
        return np.sign(cosines) * (abs(cosines) >= self.least_cosine) * np.clip(shown, -1, 1)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"direction": " ".join(f"{value:.5f}" for value in self.direction)}

    @staticmethod
    def restored(stored: Any) -> "Contrast":
        numbers = [float(stored[name]) for name in ("least_cosine", "threshold", "spread")]
        direction = np.array(stored["direction"].split(), float)
        if not (np.isfinite([*numbers, *direction]).all() and numbers[-1] > 0):
            raise ValueError("a number of its contrast is out of range")
        return Contrast(direction, *numbers)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-4)
