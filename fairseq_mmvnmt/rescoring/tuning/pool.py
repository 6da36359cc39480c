"""All candidates of all sentences, one after another, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairseq_mmvnmt.rescoring.feature import Columns


@dataclass(frozen=True)
class Pool:
    values: np.ndarray  # (candidates, columns), less each sentence's mean
    outcomes: np.ndarray  # (candidates, ...): what choosing each brings, such as BLEU's statistics
    sizes: np.ndarray  # (sentences,)

    @staticmethod
    def of(
        tables: Sequence[Columns], names: Sequence[str], outcomes: Sequence[np.ndarray]
    ) -> "Pool":
        """A column that a sentence lacks is 0 there."""
        blocks = [
            np.column_stack([columns.get(name, np.zeros(len(rows))) for name in names])
            for columns, rows in zip(tables, outcomes, strict=True)
        ]
        values = np.concatenate([block - block.mean(0) for block in blocks])
        return Pool(values, np.concatenate(outcomes).astype(float), np.array([*map(len, blocks)]))

    def select(self, chosen: np.ndarray) -> "Pool":
        """`chosen` marks sentences."""
        rows = chosen.repeat(self.sizes)
        return Pool(self.values[rows], self.outcomes[rows], self.sizes[chosen])

    def winners(self, weights: np.ndarray) -> np.ndarray:
        """The outcome of each sentence's best candidate. The earlier wins a tie."""
        scores = self.values @ weights
        highest = np.maximum.reduceat(scores, self.starts).repeat(self.sizes)
        best = np.flatnonzero(scores == highest)
        return self.outcomes[best[best.searchsorted(self.starts)]]

    @cached_property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def scales(self) -> np.ndarray:
        """For each column, the weight that gives it a deviation of 1; or 0, if it never varies."""
        deviations = self.values.std(0)
        return np.divide(1, deviations, np.zeros_like(deviations), where=deviations > 1e-9)
