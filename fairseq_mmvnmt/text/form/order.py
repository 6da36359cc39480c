"""Whether two texts with as many lines belong together, line for line."""

import math
from collections import deque
from collections.abc import Iterable

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import UNSPACED_LETTER

_ENOUGH_LINES = 200  # for their lengths to show anything
_UNRELATED = 0.15  # a correlation of lengths; those of real translations are above 0.5
_FARTHEST_SHIFT = 3
_SHIFTED_LINES = 12

Words = frozenset[str]


class OrderCheck:
    """Takes a pair of lines at a time, in flat memory, and raises InputError.

    A translation's length follows its source's. Texts in one language also share words, which
    shows a shift of some lines and the order of a short file, and clears a poor translation.
    """

    def __init__(self, name: object, other: object, same_language: bool = False) -> None:
        self._name, self._other = name, other
        self._same_language = same_language
        self._sums = [0] * 6  # of 1, x, y, x², y² and xy, for lengths x and y
        self._first: list[tuple[Words, Words]] = []
        self._recent: deque[tuple[Words, Words]] = deque(maxlen=_FARTHEST_SHIFT)
        self._wins = self._losses = 0  # of a line's own partner against the one before
        self._shifts: dict[int, tuple[int, int]] = {}  # each one's evidence, and its first line

    def add(self, line: str, other: str) -> None:
        x, y = len(line), len(other)
        terms = 1, x, y, x * x, y * y, x * y
        self._sums = [total + term for total, term in zip(self._sums, terms, strict=True)]
        if self._same_language:
            pair = _words(line), _words(other)
            self._compare_with_neighbours(*pair)
            self._recent.appendleft(pair)
            if len(self._first) < _ENOUGH_LINES:
                self._first.append(pair)

    def finish(self) -> None:
        if self._wins - self._losses > 3 * math.sqrt(self._wins + self._losses):
            return
        n, x, y, xx, yy, xy = self._sums
        spread = math.sqrt((n * xx - x * x) * (n * yy - y * y))
        if n >= _ENOUGH_LINES and n * xy - x * y < _UNRELATED * spread:
            raise self._fault("the lengths of their sentences are unrelated")
        moved = _moved(self._first)
        if len(moved) >= max(5, 0.6 * len(self._first)):
            raise self._fault(
                f"most lines match another line than their own, as line {moved[0][0] + 1} does "
                f"line {moved[0][1] + 1}"
            )

    def _fault(self, reason: str) -> InputError:
        return InputError(
            f"{self._name} does not belong with {self._other}, or is in another order: {reason}.\n"
            "If you know that they match line for line, pass --trust-order."
        )

    def _compare_with_neighbours(self, ours: Words, theirs: Words) -> None:
        number, own = self._sums[0], _overlap(ours, theirs)
        for distance, (our_earlier, their_earlier) in enumerate(self._recent, 1):
            late, early = _overlap(ours, their_earlier), _overlap(our_earlier, theirs)
            if distance == 1:
                self._wins += own > late
                self._losses += own < late
                if own > 0.4 and not self._shifts:  # as nearly all lines in their place are
                    return
            for shift, shifted in ((distance, late), (-distance, early)):
                evidence, start = self._shifts.pop(shift, (0, number))
                evidence += 1 if shifted > own + 0.2 else -2 if shifted <= own else 0
                if evidence >= _SHIFTED_LINES:
                    raise self._fault(
                        f"from about line {start:,}, its sentences come {distance} "
                        f"{'later' if shift > 0 else 'earlier'} than the ones that they match"
                    )
                if evidence > 0:
                    self._shifts[shift] = evidence, start


def check_order(
    name: object,
    lines: Iterable[str],
    other: object,
    other_lines: Iterable[str],
    same_language: bool = False,
) -> None:
    check = OrderCheck(name, other, same_language)
    for pair in zip(lines, other_lines, strict=True):
        check.add(*pair)
    check.finish()


def _words(line: str) -> Words:
    """In a script without spaces, each character stands for a word."""
    line = line.lower()
    return frozenset(UNSPACED_LETTER.findall(line) + line.split())


def _overlap(first: Words, second: Words) -> float:
    shared = len(first & second)
    return shared and shared / (len(first) + len(second) - shared)


def _moved(pairs: list[tuple[Words, Words]]) -> list[tuple[int, int]]:
    """Lines in different places, each of which is the other's only best match."""
    table = [[_overlap(ours, theirs) for _, theirs in pairs] for ours, _ in pairs]
    rows, columns = (
        [row.index(best) if row.count(best := max(row)) == 1 else None for row in side]
        for side in (table, list(zip(*table, strict=True)))
    )
    return [(i, j) for i, j in enumerate(rows) if j is not None and i != j and columns[j] == i]
