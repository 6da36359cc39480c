"""Timings as lines of text."""

import statistics
from collections.abc import Iterator

from scripts.benchmarks.duel import Timings


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def table(title: str, results: dict[str, Timings]) -> Iterator[str]:
    yield f"\n{title}: median (lowest to highest round), and the process's peak memory"
    for name, result in results.items():
        yield f"  {name:<22}{spread(result.rates, ',.1f'):<42}{result.peak_megabytes:6,.0f} MB"
        if counts := result.counts:
            each = ", ".join(f"{count:,.0f} {what}" for what, count in counts._asdict().items())
            yield f"  {'':<22}a batch: {each}"


def ratio(results: dict[str, Timings], first: str, second: str, form: str = ".2f") -> Iterator[str]:
    if {first, second} <= results.keys():
        pairs = zip(results[first].rates, results[second].rates, strict=True)
        yield f"  {first} / {second}: {spread([a / b for a, b in pairs], form)}"
