"""Scores over seeds, and the differences between systems, on all sentences or on some."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT, TRIALS, p_value_over_runs
from fairseq_mmvnmt.evaluation.systems import Systems

METHOD = (
    f"p is from {TRIALS:,} paired randomisations of the sentences, together with the spread of "
    f"the runs of a system that has several. * marks p < {SIGNIFICANT}."
)


@dataclass(frozen=True)
class Score:
    mean: float
    deviation: float | None  # the sample's, if there are several runs
    runs: list[float]

    @staticmethod
    def of(runs: list[float]) -> "Score":
        return Score(statistics.fmean(runs), statistics.stdev(runs) if runs[1:] else None, runs)

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if self.deviation is None else f" ± {self.deviation:.2f}")


@dataclass(frozen=True)
class Difference:
    gain: float
    p: float

    def __str__(self) -> str:
        return f"{self.gain:+.2f} (p={self.p:.4f}){'*' * (self.p < SIGNIFICANT)}"


@dataclass(frozen=True)
class Pair:
    system: str
    baseline: str
    differences: dict[str, Difference]


@dataclass(frozen=True)
class Comparison:
    sentences: int
    scores: dict[str, dict[str, Score]]  # for each system, each metric
    pairs: list[Pair]
    signatures: dict[str, str]


def compare(
    systems: Systems,
    pairs: Sequence[tuple[str, str]],
    sentences: Sequence[int],
    images: Sequence[str] | None = None,
    seed: int = 1,
) -> Comparison:
    """`pairs` are of a system and its baseline. Captions of one image are not independent."""
    chosen = {
        system: {name: [run.of(sentences) for run in runs] for name, runs in row.items()}
        for system, row in systems.measured.items()
    }
    scores = {
        system: {name: Score.of([run.score for run in runs]) for name, runs in row.items()}
        for system, row in chosen.items()
    }
    first: dict[str, int] = {}
    groups = np.array(
        [first.setdefault(images[i], i) if images and images[i] else i for i in sentences]
    )

    def difference(system: str, baseline: str, name: str) -> Difference:
        ours, theirs = chosen[system][name], chosen[baseline][name]
        gain = scores[system][name].mean - scores[baseline][name].mean
        return Difference(gain, p_value_over_runs(ours, theirs, groups, seed))

    return Comparison(
        len(sentences),
        scores,
        [
            Pair(*pair, {name: difference(*pair, name) for name in systems.metrics})
            for pair in pairs
        ],
        {name: metric.signature for name, metric in systems.metrics.items()},
    )


def tables(comparison: Comparison) -> list[list[list[str]]]:
    """The scores, then any differences. Each table's first row is its header."""
    names = list(comparison.signatures)
    scores = [[system, *map(str, row.values())] for system, row in comparison.scores.items()]
    pairs = [[p.system, p.baseline, *map(str, p.differences.values())] for p in comparison.pairs]
    both = [["system", *names], *scores], [["system", "against", *names], *pairs]
    return [table for table in both if table[1:]]


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe(comparison: Comparison) -> Iterator[str]:
    for table in tables(comparison):
        yield from aligned(table)
        yield ""
    yield f"{comparison.sentences:,} sentences. {METHOD if comparison.pairs else ''}".rstrip()
    yield from (f"{name}: {signature}" for name, signature in comparison.signatures.items())
