"""The geometry of a line chart. The page's template draws it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]

LEFT, RIGHT, TOP, BOTTOM = 56, 612, 12, 250
# Okabe and Ito's, which stay apart for colour-blind readers. Later systems are also dashed.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222"]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    dashes: str
    runs: list[list[tuple[float, float, float]]]  # x and y on the page, and the value


@dataclass(frozen=True)
class Chart:
    x_label: str
    y_label: str
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    lines: list[Line]


def line_chart(
    series: Mapping[str, Sequence[Sequence[Point]]],
    x_label: str,
    y_label: str,
    x_names: Mapping[float, str] | None = None,
) -> Chart:
    """A line for each run of each system."""
    points = [point for runs in series.values() for run in runs for point in run]
    x_ticks = x_names or _round_ticks([x for x, _ in points])
    y_ticks = _round_ticks([y for _, y in points])

    def across(x: float) -> float:
        return _place(x, min(x_ticks), max(x_ticks), LEFT + 16, RIGHT - 16)

    def up(y: float) -> float:
        return _place(y, min(y_ticks), max(y_ticks), BOTTOM, TOP)

    lines = [
        Line(
            name,
            _COLOURS[number % len(_COLOURS)],
            "none" if number < len(_COLOURS) else "6 4",
            [[(across(x), up(y), y) for x, y in run] for run in runs],
        )
        for number, (name, runs) in enumerate(series.items())
    ]
    return Chart(
        x_label,
        y_label,
        {across(x): text for x, text in x_ticks.items()},
        {up(y): text for y, text in y_ticks.items()},
        lines,
    )


def _place(value: float, low: float, high: float, start: float, end: float) -> float:
    return round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1)


def _round_ticks(values: Sequence[float]) -> dict[float, str]:
    """About five, at multiples of 1, 2 or 5, that enclose the values."""
    rough = (max(values) - min(values)) / 6 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
    multiples = range(math.floor(min(values) / step), math.ceil(max(values) / step) + 1)
    return {n * step: f"{n * step:,.8g}" for n in multiples}
