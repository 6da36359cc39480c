"""Corpus metrics as sums of each sentence's statistics, which is what a paired test needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF

Statistics = NDArray[np.float64]  # (sentences, numbers)


@dataclass(frozen=True)
class Measured:
    statistics: Statistics
    from_totals: Callable[[list[float]], float]

    @property
    def score(self) -> float:
        return self.from_totals(self.statistics.sum(0).tolist())


def text_metrics(tokenized: bool) -> dict[str, Any]:
    """sacrebleu's BLEU and chrF. Text that is `tokenized` is not tokenised again."""
    return {"BLEU": BLEU(tokenize="none" if tokenized else "13a", force=True), "chrF": CHRF()}


def measure(metric: Any, hypotheses: Sequence[str], references: Sequence[str]) -> Measured:
    # These two methods are what sacrebleu's own significance tests call.
    statistics = metric._extract_corpus_statistics(hypotheses, [references])
    return Measured(
        np.array(statistics, np.float64),
        lambda totals: metric._compute_score_from_stats(totals).score,
    )


def mean_nll(log_probs: Sequence[float], tokens: Sequence[int]) -> Measured:
    """Nats a token."""
    return Measured(np.column_stack([log_probs, tokens]), lambda totals: -totals[0] / totals[1])
