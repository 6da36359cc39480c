"""Scoring in the lower-cased, tokenised form in which the literature on Multi30k reports."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_mmvnmt.evaluation.metrics import Measured, Metric
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k

NAME = "lc.norm.tok"  # as Multi30k calls its files
_SAMPLE, _NEARLY_ALL = 500, 0.95


class InMulti30kForm:
    """`metric` has references in that form, and this brings the translations into it."""

    def __init__(self, metric: Metric, language: str) -> None:
        self._metric, self._language = metric, language
        self.signature = f"form:{NAME}|lang:{language}|{metric.signature}"

    def __call__(self, hypotheses: Sequence[str]) -> Measured:
        return self._metric(converted(hypotheses, self._language))


def converted(lines: Sequence[str], language: str) -> list[str]:
    return list(tokenize_like_multi30k(lines, language))


def has_multi30k_form(lines: Sequence[str], language: str) -> bool:
    """False for text that another tokeniser split, which no conversion would match."""
    sample = lines[:_SAMPLE]
    pairs = zip(sample, converted(sample, language), strict=True)
    return sum(line.split() == ours.split() for line, ours in pairs) >= _NEARLY_ALL * len(sample)


def language_in_name(path: Path) -> str | None:
    """The de of test.de or test.de.txt.gz, if it is a language that Moses has rules for."""
    if not (codes := [part[1:] for part in reversed(path.suffixes) if len(part) == 3]):
        return None
    from sacremoses.corpus import NonbreakingPrefixes

    return next(filter(NonbreakingPrefixes().available_langs.__contains__, codes), None)
