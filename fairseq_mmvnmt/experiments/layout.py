"""A table's results as blocks of cells and notes, which every format then writes."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fairseq_mmvnmt.evaluation.comparison import METHOD, Difference, Score

_NOTHING = "-"


@dataclass(frozen=True)
class Grid:
    caption: str
    rows: list[list[str]]  # the first is the header


@dataclass(frozen=True)
class Page:
    title: str
    grids: list[Grid]
    notes: list[str]


def lay_out(results: dict[str, Any]) -> Page:
    grids = [grid for split in results["splits"] for grid in _grids(results, split)]
    return Page(results["title"], grids, list(_notes(results)))


def _grids(results: dict[str, Any], split: str) -> Iterator[Grid]:
    found, systems = results["splits"][split], results["systems"]
    labels = {name: facts["label"] for name, facts in systems.items()}
    for comparison in filter(None, (found["all"], found["with_image"])):
        whole, metrics = comparison is found["all"], list(_signatures(comparison))
        columns = {"system": labels} | (results["columns"] if whole else {})
        for metric in metrics:
            columns[metric] = {s: str(Score(**comparison["scores"][s][metric])) for s in systems}
        if whole:
            columns |= _facts(results, found)
        caption = (
            f"{split}, {'-'.join(results['languages'])}: {comparison['sentences']:,} sentences"
        )
        if not whole:
            caption += " that have an image"
        elif not found["images"] and any(s["images"] for s in results["splits"].values()):
            caption += ", none with an image"
        rows = [[column.get(system, _NOTHING) for column in columns.values()] for system in systems]
        yield Grid(caption, [list(columns), *rows])
        if rows := [
            [
                labels[pair["system"]],
                labels[pair["baseline"]],
                *(str(Difference(**pair["differences"][metric])) for metric in metrics),
            ]
            for pair in comparison["pairs"]
        ]:
            yield Grid(f"{caption}; differences", [["system", "against", *metrics], *rows])


def _signatures(comparison: dict[str, Any]) -> dict[str, str]:
    """The report counts the missing words. A table has them only if it names a word list."""
    signatures = comparison["signatures"].items()
    return {name: text for name, text in signatures if not text.endswith("|words:all")}


def _facts(results: dict[str, Any], found: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The columns that any system has something in."""
    systems = results["systems"].items()
    columns = {
        "BLEU, cross-validated": {
            name: str(Score.of(runs)) for name, runs in found["cross_validated_bleu"].items()
        },
        "seeds": {name: ", ".join(map(str, facts["seeds"])) for name, facts in systems},
        "image": {
            name: _verdict(facts["verdicts"]) for name, facts in systems if facts["verdicts"]
        },
        **_contrastive(results["systems"]),
        "training": {
            name: _duration(statistics.fmean(facts["training_seconds"]))
            for name, facts in systems
            if None not in facts["training_seconds"]
        },
    }
    return {header: column for header, column in columns.items() if column}


def _contrastive(systems: dict[str, Any]) -> dict[str, dict[str, str]]:
    columns: dict[str, dict[str, str]] = {}
    for system, facts in systems.items():
        for name, measures in facts["contrastive"].items():
            for measure, runs in measures.items():
                score = Score.of([100 * share["value"] for share in runs])
                spread = "" if score.deviation is None else f" ± {score.deviation:.1f}"
                columns.setdefault(f"{name} {measure}", {})[system] = f"{score.mean:.1f}%{spread}"
    return columns


def _verdict(verdicts: list[str]) -> str:
    counts = Counter(verdicts).most_common()
    return ", ".join(f"{verdict} ({n})" for verdict, n in counts) if counts[1:] else verdicts[0]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 36_000 else f"{seconds / 3600:.0f} h"


def _notes(results: dict[str, Any]) -> Iterator[str]:
    splits = list(results["splits"].values())
    if any(facts["seeds"][1:] for facts in results["systems"].values()):
        yield "± is the standard deviation over the seeds."
    if splits[0]["all"]["pairs"]:
        yield METHOD
    if any(split["cross_validated_bleu"] for split in splits):
        yield (
            "A rescorer is tuned on the validation set, so there only its cross-validated BLEU "
            "is fair."
        )
    if results["probed_on"]:
        yield f"The image column is the verdict of mmvnmt probe on {results['probed_on']}."
    if _contrastive(results["systems"]):
        yield (
            "On a contrastive set, accuracy is how often scoring prefers the correct translation, "
            "and follows how often the free translation takes the photograph's reading."
        )
    if any(None not in facts["training_seconds"] for facts in results["systems"].values()):
        yield "Training is the mean time of a run, with that of the trained systems behind it."
    signatures = (f"{k}: {v}" for split in splits for k, v in _signatures(split["all"]).items())
    yield from dict.fromkeys(signatures)
