"""What `prepare` and `doctor` see when they look at the sentence pairs of a split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.data.alignment import find_misalignment, lengths_agree
from fairseq_mmvnmt.data.folder import is_training
from fairseq_mmvnmt.data.side import Side

Marks = NDArray[np.bool_]  # (sentences,)

_FEWEST_EMPTY = 10  # lines that, as half of a file, are more than chance
_FEWEST_FOR_LENGTHS = 500
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Corpus:
    split: str
    source: Side
    target: Side | None
    max_tokens: int

    @property
    def sides(self) -> list[Side]:
        return [self.source] if self.target is None else [self.source, self.target]

    @cached_property
    def empty(self) -> Marks:
        return np.any([side.lengths == 0 for side in self.sides], 0)

    @cached_property
    def too_long(self) -> Marks:
        return np.any([side.sizes > self.max_tokens for side in self.sides], 0)

    def faults(self) -> list[str]:
        """What makes it unfit to train or test on, each with its remedy."""
        found = list(self._empty_sides()) or list(self._misalignment())
        return found if is_training(self.split) else [*found, *self._long_lines()]

    def unusable(self) -> Iterator[str]:
        """The pairs that training has no use for."""
        if self.empty.any():
            yield self._count(self.empty, "with an empty side")
        if self.too_long.any():
            yield self._count(self.too_long, f"with a side of over {self.max_tokens:,} subwords")

    def remarks(self) -> Iterator[str]:
        """What may be meant, but should be known."""
        if self.target is None:
            return
        repeated = ~self.empty
        repeated[np.unique(self._digests(2), return_index=True)[1]] = False
        if repeated.any():
            yield self._count(repeated, "duplicated from an earlier line")
        if (copied := (self.source.digests == self.target.digests) & ~self.empty).any():
            yield self._count(copied, "with a target copied from the source")
        distinct = (~self.empty & ~repeated).sum()
        if distinct >= _FEWEST_FOR_LENGTHS and not lengths_agree(self.source, self.target):
            yield "the sides' lengths barely correlate, so they are unlikely to be translations"

    def overlap(self, training: Sequence["Corpus"]) -> str | None:
        """How much of this split a model sees in training."""
        if is_training(self.split) or not training:
            return None
        seen = np.concatenate([corpus._digests(len(self.sides)) for corpus in training])
        seen.sort()
        ours = self._digests(len(self.sides))
        shared = seen.take(seen.searchsorted(ours), mode="clip") == ours
        shared &= self.source.lengths > 0
        if not shared.any():
            return None
        count = self._count(shared, f"also in {' or '.join(corpus.split for corpus in training)}")
        if shared.sum() < _NEARLY_ALL * (~self.empty).sum():
            return count
        return f"THIS IS TRAINING DATA, so its scores say nothing about new text: {count}"

    def _digests(self, sides: int) -> NDArray[np.int64]:
        """Of the pairs, or with one side, of the sources."""
        if sides == 1 or self.target is None:
            return self.source.digests
        return self.source.digests * 1_000_003 + self.target.digests

    def _count(self, marks: Marks, kind: str) -> str:
        things = "sentences" if self.target is None else "pairs"
        return f"{marks.sum():,} of {len(marks):,} {things} {kind} ({_lines(marks)})"

    def _empty_sides(self) -> Iterator[str]:
        for side in self.sides:
            empty = side.lengths == 0
            if empty.all():
                yield f"Every line of {side.name} is empty. Pass the file that holds the sentences."
            elif empty.sum() >= max(_FEWEST_EMPTY, len(side) / 2):
                yield (
                    f"{empty.sum():,} of the {len(side):,} lines of {side.name} are empty "
                    f"({_lines(empty)}). Each line should hold a sentence."
                )

    def _misalignment(self) -> Iterator[str]:
        if self.target is None or not (found := find_misalignment(self.source, self.target)):
            return
        source, target = self.source.name, self.target.name
        where = f"{source} and {target} are misaligned from about line {found.line:,}"
        if found.offset is None:
            yield f"{where}: their lines are unrelated. Look for another order, or another file."
        else:
            line = max(found.line, 1 - found.offset)
            yield (
                f"{where}: line {line:,} of the first seems to go with line "
                f"{line + found.offset:,} of the second. Look there for a lost or added line."
            )

    def _long_lines(self) -> Iterator[str]:
        for side in self.sides:
            if (over := side.sizes > self.max_tokens).any():
                first = int(over.argmax())
                others = f" It is the first of {over.sum():,}." if over.sum() > 1 else ""
                yield (
                    f"{side.name}:{first + 1}: has {side.sizes[first]:,} subwords with its end, "
                    f"and the limit is {self.max_tokens:,}.{others} Split or remove it."
                )


def _lines(marks: Marks) -> str:
    numbers = np.flatnonzero(marks) + 1
    listed = ", ".join(map(str, numbers[:3])) + ", ..." * (len(numbers) > 3)
    return f"line {listed}" if len(numbers) == 1 else f"lines {listed}"
