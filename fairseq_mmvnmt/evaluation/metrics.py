"""Corpus metrics as sums of each sentence's statistics, which is what a paired test needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF, TER

from fairseq_mmvnmt.errors import InputError

Statistics = NDArray[np.float64]  # (sentences, numbers)
References = Sequence[Sequence[str]]  # (references, sentences)


@dataclass(frozen=True)
class Measured:
    statistics: Statistics
    from_totals: Callable[[list[float]], float]

    @property
    def score(self) -> float:
        return self.from_totals(self.statistics.sum(0).tolist())

    def of(self, sentences: Sequence[int]) -> "Measured":
        return replace(self, statistics=self.statistics[list(sentences)])

    def sentence_scores(self) -> list[float]:
        return [self.from_totals(row) for row in self.statistics.tolist()]


def pooled(runs: Sequence[Measured]) -> Measured:
    """Several runs as one system, which has each sentence's mean statistics."""
    return replace(runs[0], statistics=np.mean([run.statistics for run in runs], 0))


class Metric(Protocol):
    """Knows the references, and measures one translation of them all."""

    signature: str

    def __call__(self, hypotheses: Sequence[str]) -> Measured: ...


class Sacrebleu:
    def __init__(self, metric: Any) -> None:
        self.metric = metric
        self.signature = str(metric.get_signature())

    def __call__(self, hypotheses: Sequence[str]) -> Measured:
        # These two methods are what sacrebleu's own significance tests call.
        statistics = self.metric._extract_corpus_statistics(hypotheses, None)
        return Measured(
            np.array(statistics, np.float64),
            lambda totals: self.metric._compute_score_from_stats(totals).score,
        )


def bleu_metric(tokenize: str, lowercase: bool, references: References | None = None) -> BLEU:
    try:
        return BLEU(lowercase, force=True, tokenize=tokenize, references=references)
    except RuntimeError as error:  # a tokeniser that needs another package
        raise InputError(str(error)) from None


def text_metrics(
    references: References, tokenize: str, lowercase: bool = False
) -> dict[str, Sacrebleu]:
    bleu = bleu_metric(tokenize, lowercase, references)
    chrf = CHRF(lowercase=lowercase, references=references)
    return {"BLEU": Sacrebleu(bleu), "chrF": Sacrebleu(chrf)}


def edit_rate(references: References, spaced: bool) -> Sacrebleu:
    """TER, which by its own convention ignores case. Without spaces, it counts characters."""
    return Sacrebleu(TER(normalized=not spaced, asian_support=not spaced, references=references))


def mean_nll(log_probs: Sequence[float], tokens: Sequence[int]) -> Measured:
    """Nats a token."""
    return Measured(np.column_stack([log_probs, tokens]), lambda totals: -totals[0] / totals[1])
