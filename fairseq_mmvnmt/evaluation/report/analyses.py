"""The paper's Figures 3 to 5, and its count of missing words, as data for the page."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import pooled
from fairseq_mmvnmt.evaluation.missing_words import MissingWords
from fairseq_mmvnmt.evaluation.report.charts import Chart, line_chart
from fairseq_mmvnmt.evaluation.systems import METEOR, MISSING, Systems
from fairseq_mmvnmt.text.training_log import read_validations

_LOGGED = {"meteor": METEOR, "bleu": "BLEU", "loss": "loss (bits a token; lower is better)"}
_LENGTH_STEP, _LENGTH_GROUPS = 5, 10
_LEAST_IN_GROUP = 10  # sentences; a smaller group joins its neighbour


@dataclass(frozen=True)
class Extremes:
    """The sentences on which a system gains and loses most, or alone does best and worst."""

    system: str
    baseline: str | None
    metric: str
    scores: dict[str, list[float]]  # of every sentence, for the baseline and the system
    high: list[int]
    low: list[int]


def validation_curves(logs: Mapping[str, Sequence[Path]]) -> Chart:
    """In the first of METEOR, BLEU and the loss that every log has."""
    read = {name: list(map(read_validations, paths)) for name, paths in logs.items()}
    runs = list(itertools.chain(*read.values()))
    for key, label in _LOGGED.items():
        if all(any(key in figures for figures in run.values()) for run in runs):
            series = {
                name: [[(update, f[key]) for update, f in run.items() if key in f] for run in found]
                for name, found in read.items()
            }
            return line_chart(series, "updates", label)
    raise InputError("The logs have no validation figure in common: not METEOR, BLEU or a loss.")


def by_source_length(systems: Systems, sources: Sequence[str], sentences: Sequence[int]) -> Chart:
    lengths = {i: len(sources[i].split()) for i in sentences}
    step = _LENGTH_STEP * max(1, -(-max(lengths.values()) // (_LENGTH_STEP * _LENGTH_GROUPS)))
    bins = defaultdict(list)
    for i, length in lengths.items():
        bins[(length - 1) // step].append(i)
    groups: list[list[int]] = [[]]
    for _, members in sorted(bins.items()):
        if len(groups[-1]) >= _LEAST_IN_GROUP:
            groups.append([])
        groups[-1] += members
    if groups[1:] and len(groups[-1]) < _LEAST_IN_GROUP:
        groups[-2:] = [groups[-2] + groups[-1]]

    metric = METEOR if METEOR in systems.metrics else "BLEU"
    series = {
        name: [[(x, pooled(row[metric]).of(group).score) for x, group in enumerate(groups)]]
        for name, row in systems.measured.items()
    }
    names: dict[float, str] = {
        x: f"{min(lengths[i] for i in group)}–{max(lengths[i] for i in group)} ({len(group):,})"
        for x, group in enumerate(groups)
    }
    return line_chart(series, "source words (and the number of sentences)", metric, names)


def most_missed(systems: Systems, sentences: Sequence[int]) -> dict[str, list[tuple[str, int]]]:
    """The words that each system's first run leaves out most often."""
    metric = systems.metrics[MISSING]
    assert isinstance(metric, MissingWords)
    found = {}
    for name, runs in systems.runs.items():
        compared = metric.compare(runs[0])
        found[name] = Counter(w for i in sentences for w in compared[i][0].elements()).most_common(
            8
        )
    return found


def extremes(
    systems: Systems, system: str, baseline: str | None, sentences: Sequence[int], count: int
) -> Extremes:
    """Of each system's first run. Sentence BLEU is too coarse, so chrF stands in for METEOR."""
    metric = METEOR if METEOR in systems.metrics else "chrF"
    names = [system] if baseline is None else [baseline, system]
    scores = {name: systems.measured[name][metric][0].sentence_scores() for name in names}
    gains = {i: scores[system][i] - (scores[baseline][i] if baseline else 0) for i in sentences}
    high = heapq.nlargest(count, (i for i in gains if gains[i] > 0), key=gains.__getitem__)
    worse = (i for i in gains if i not in high and (baseline is None or gains[i] < 0))
    low = heapq.nsmallest(count, worse, key=gains.__getitem__)
    return Extremes(system, baseline, metric, scores, high, low)
