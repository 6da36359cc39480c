"""Whether line i of the target goes with line i of the source, in any two languages.

Sentences that share words have partners that share words. That holds even for independent
descriptions of one photograph, but can be afforded only for some windows of lines. Lengths
cost nothing, so they are read throughout, and say where else a window is worth its cost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.data.side import Side

Floats = NDArray[np.float32]

_WINDOW = 200  # lines
_SPACED_WINDOWS = 5
_DOUBTED_WINDOWS = 4
_FEWEST_FOR_A_SHIFT = 18  # distinct lines; fewer cannot give the evidence that it takes
_SHORTEST_DOUBTED = 30
_FEWEST_FOR_NO_RELATION = 150
_FEWEST_SHARED_RUNS = 10  # in a line; about two words
_WEAK_CORRELATION = 0.3  # translations' lengths have 0.6 to 0.9


@dataclass(frozen=True)
class Misalignment:
    line: int  # about the first source line that is affected, counting from 1
    offset: int | None  # source line i goes with target line i + offset; None if none is seen


def find_misalignment(source: Side, target: Side) -> Misalignment | None:
    """The first that is found. Too few pairs give None."""
    count = len(source)
    if count < _FEWEST_FOR_A_SHIFT:
        return None
    spaced = np.linspace(0, max(0, count - _WINDOW), min(_SPACED_WINDOWS, 1 + count // _WINDOW))
    spans = {(int(start), int(start) + _WINDOW) for start in spaced}
    spans |= {(max(0, count - _WINDOW // 2), count), *_doubted_spans(source, target)}
    sound = 0
    for start, stop in sorted(spans):
        if (window := _Window(source, target, start, stop)).misaligned:
            return _trace_back(window, sound)
        sound = start
    return None


def lengths_agree(source: Side, target: Side, lines: slice = slice(None)) -> bool:
    """Whether long sentences have long partners, as translations do."""
    first, second = source.lengths[lines], target.lengths[lines]
    filled = (first > 0) & (second > 0)
    products = _standardised(np.log(first[filled])) * _standardised(np.log(second[filled]))
    return bool(products.sum() >= _WEAK_CORRELATION * len(products))


@dataclass(frozen=True)
class _Window:
    source: Side
    target: Side
    start: int
    stop: int

    @cached_property
    def holdings(self) -> list[NDArray[np.bool_]]:
        return [_holdings(side.text(self.start, self.stop)) for side in (self.source, self.target)]

    @cached_property
    def likenesses(self) -> list[Floats]:
        return list(map(_likeness, self.holdings))

    @cached_property
    def distinct(self) -> int:
        """Repeated and empty lines are no further evidence."""
        lines = slice(self.start, self.stop)
        filled = (self.source.lengths[lines] > 0) & (self.target.lengths[lines] > 0)
        return min(len(set(side.digests[lines][filled])) for side in (self.source, self.target))

    def agreements(self, offset: int) -> Floats:
        """(lines,) how far a source line and target line + `offset` resemble the same others."""
        first, second = self.likenesses
        ours = slice(max(0, -offset), len(first) - max(0, offset))
        theirs = slice(ours.start + offset, ours.stop + offset)
        found = np.zeros(len(first), np.float32)
        found[ours] = np.einsum("ij,ij->i", first[ours, ours], second[theirs, theirs])
        return found

    def evidence(self, offset: int) -> float:
        """In standard deviations of what unrelated sides give."""
        return float(self.agreements(offset).sum()) * self.distinct / 2**0.5

    @cached_property
    def offset(self) -> int | None:
        """One at which the sides agree far better than as they stand."""
        reach = len(self.likenesses[0]) // 4
        best = max(range(-reach, reach + 1), key=self.evidence)
        return best if self.evidence(best) > 2 * max(0, self.evidence(0)) + 7 else None

    @cached_property
    def misaligned(self) -> bool:
        if self.distinct < _FEWEST_FOR_A_SHIFT:
            return False
        return self.offset is not None or (
            self.distinct >= _FEWEST_FOR_NO_RELATION
            and self.evidence(0) < self.distinct / 50
            and all(map(_says_enough, self.holdings))
            and not lengths_agree(self.source, self.target, slice(self.start, self.stop))
        )


def _trace_back(bad: _Window, sound: int) -> Misalignment:
    """Find where the fault begins, given that the window at `sound` showed none."""
    while bad.start - sound > _WINDOW // 2:
        middle = (sound + bad.start) // 2
        if (window := _Window(bad.source, bad.target, middle, middle + _WINDOW)).misaligned:
            bad = window
        else:
            sound = middle
    around = _Window(bad.source, bad.target, max(0, sound - _WINDOW), bad.stop)
    standing = around.agreements(0)
    if bad.offset is not None:
        gains = standing - around.agreements(bad.offset)
    elif bad.start > 0:
        gains = standing - standing[: bad.start - around.start].mean() / 2
    else:
        return Misalignment(1, None)
    return Misalignment(around.start + int(np.append(0, gains.cumsum()).argmax()) + 1, bad.offset)


def _holdings(lines: list[str]) -> NDArray[np.bool_]:
    """(lines, runs) the runs of four bytes in each line: words, with or without spaces."""
    spelt = [f" {line} ".encode() for line in lines]
    owners = np.arange(len(lines)).repeat([len(line) for line in spelt])
    runs = np.ndarray(len(owners) - 3, "<u4", b"".join(spelt), strides=1)
    within = owners[:-3] == owners[3:]
    kinds, columns = np.unique(runs[within], return_inverse=True)
    holdings = np.zeros((len(lines), len(kinds)), bool)
    holdings[owners[3:][within], columns] = True
    return holdings


def _says_enough(holdings: NDArray[np.bool_]) -> bool:
    """Not so for a list of words, or a template with one slot, whose partners share nothing."""
    own, shared = holdings.mean(0) < 1 / 4, holdings.sum(0) > 1
    return bool(np.median(holdings[:, own & shared].sum(1)) >= _FEWEST_SHARED_RUNS)


def _likeness(holdings: NDArray[np.bool_]) -> Floats:
    """(lines, lines) how much more than usual two lines share; its squares sum to 1."""
    holds = holdings[:, holdings.sum(0) > 1].astype(np.float32)
    filled, shares = holds.any(1), holds.mean(0)
    holds -= shares
    holds *= np.sqrt(-np.log(shares))  # what is rare says more
    holds /= np.linalg.norm(holds, axis=1, keepdims=True) + 1e-9
    likeness = holds @ holds.T
    counted = np.outer(filled, filled) & ~np.eye(len(holds), dtype=bool)
    for axis in (0, 1):
        likeness *= counted
        likeness -= likeness.sum(axis, keepdims=True) / max(1, filled.sum() - 1)
    likeness *= counted
    return likeness / (np.linalg.norm(likeness) + 1e-9)


def _doubted_spans(source: Side, target: Side) -> list[tuple[int, int]]:
    """The first lines of the stretches whose lengths look most like those of unrelated lines."""
    first, second = _unusual_length(source), _unusual_length(target)
    rho = np.clip(np.mean(first * second), 0.55, 0.85)
    # Each pair's log-likelihood if its lengths are independent, less that if they correlate.
    doubts = (rho**2 * (first**2 + second**2) - 2 * rho * first * second) / (2 - 2 * rho**2)
    doubts = np.minimum(doubts + np.log(1 - rho**2) / 2, 3)  # one odd pair makes no stretch
    totals = np.append(0, doubts.cumsum())
    rises = totals - np.minimum.accumulate(totals)
    starts = np.flatnonzero(rises == 0)
    heights = np.maximum.reduceat(rises, starts)
    spans = []
    for which in np.argsort(heights)[-_DOUBTED_WINDOWS:]:
        start = int(starts[which])
        length = int(np.argmax(rises[start:] == heights[which]))
        if length >= _SHORTEST_DOUBTED:
            spans.append((start, start + min(length, _WINDOW)))
    return spans


def _unusual_length(side: Side) -> NDArray[np.float64]:
    """Beside its neighbours', since a corpus may be sorted or made of unlike parts."""
    logs = np.log1p(side.lengths)
    usual = np.convolve(np.pad(logs, 15, "reflect"), np.full(31, 1 / 31), "valid")
    return _standardised(logs - usual)


def _standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return (values - values.mean()) / (values.std() + 1e-9) if len(values) else values
