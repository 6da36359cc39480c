"""The one distinction that a contrastive set's pairs share, as a direction among text vectors.

A plain cosine has an opinion on every pair of synonyms, and each word has a bias of its own, so a
weight that lets the photograph choose Radfahrerin also lets it spoil other words. Along this
direction, photographs fall on two sides of one threshold, and most words do not differ at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

_LEAST_SHARE = 0.25  # of the pairs' squared differences that the direction must account for
_ALIGNED = 0.6  # of the pairs' median cosine with it, from which a change of word counts
_SURE = 1 / 3  # of the way from the threshold to a reading's mean photograph
_STATING = 2.25  # deviations from the words of the set's sources, which state no reading


@dataclass(frozen=True)
class Contrast:
    direction: np.ndarray  # (width,) of length 1
    least_cosine: float  # with it, of a difference between words that counts
    threshold: float  # between the two readings' photographs, along it
    spread: float  # from there to the mean photograph of a reading
    lowest_open: float  # along it, of a source's word that leaves the reading open
    highest_open: float
    articles: Mapping[str, int] = field(default_factory=dict)  # the side, 1 or -1, that each needs

    @staticmethod
    def learnt(
        differences: np.ndarray, photographs: np.ndarray, open_words: np.ndarray
    ) -> "Contrast | None":
        """The first two have a row a line: its correct word less its wrong one, and its photograph.

        `open_words` are those of the sources.
        """
        differences = unit_rows(differences)
        _, sizes, directions = np.linalg.svd(differences, full_matrices=False)
        cosines, places = differences @ directions[0], photographs @ directions[0]
        if sizes[0] ** 2 <= _LEAST_SHARE * len(differences) or len(set(cosines > 0)) < 2:
            return None
        high, low = float(places[cosines > 0].mean()), float(places[cosines <= 0].mean())
        if high <= low:  # the photographs do not show it
            return None
        least = _ALIGNED * float(np.median(abs(cosines)))
        along = open_words @ directions[0]
        middle, reach = float(along.mean()), _STATING * float(along.std())
        threshold, spread = (high + low) / 2, (high - low) / 2
        return Contrast(directions[0], least, threshold, spread, middle - reach, middle + reach)

    def is_overruled(self, photograph: np.ndarray, source_words: np.ndarray) -> bool:
        """Whether a word of the source states the reading that the photograph does not show."""
        along = source_words @ self.direction
        if photograph @ self.direction > self.threshold:
            return bool(along.min() < self.lowest_open)
        return bool(along.max() > self.highest_open)

    def with_articles(self, differences: np.ndarray, before: Sequence[str]) -> "Contrast":
        """Learns the words that come `before` the set's correct ones on only one side."""
        pairs = set(zip(before, self._sides(differences).tolist(), strict=True))
        own = {word: side for word, side in sorted(pairs) if side and (word, -side) not in pairs}
        return replace(self, articles={word: side for word, side in own.items() if word})

    def agreement(
        self, differences: np.ndarray, before: Sequence[str], photograph: np.ndarray
    ) -> np.ndarray:
        """From -1 to 1 for each change of word: whether it goes the photograph's way.

        It is 0 if the word `before` the new one has not changed with it, as in *ein Pilotin*.
        """
        sides, needed = self._sides(differences), [self.articles.get(word, 0) for word in before]
        shown = (photograph @ self.direction - self.threshold) / (self.spread * _SURE)
        return sides * (sides * needed >= 0) * np.clip(shown, -1, 1)

    def _sides(self, differences: np.ndarray) -> np.ndarray:
        cosines = unit_rows(differences) @ self.direction
        return (np.sign(cosines) * (abs(cosines) >= self.least_cosine)).astype(int)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"direction": " ".join(f"{value:.5f}" for value in self.direction)}

    @staticmethod
    def restored(stored: Any) -> "Contrast":
        numbers: Any = {entry.name: float(stored[entry.name]) for entry in fields(Contrast)[1:-1]}
        direction = np.array(stored["direction"].split(), float)
        if not (np.isfinite([*numbers.values(), *direction]).all() and stored["spread"] > 0):
            raise ValueError("a number of its contrast is out of range")
        articles = {word: int(side) for word, side in stored["articles"].items()}
        return Contrast(direction, **numbers, articles=articles)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-4)
