"""Several systems' lists, side by side with the source and the references."""

import html
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import Entry, SentenceList
from fairseq_mmvnmt.text.nbest.reading import name_of, read_nbest

_ESCAPE = re.compile(r"&(?:amp|lt|gt|apos|quot|#124|#91|#93);")  # all that Moses writes


@dataclass(frozen=True)
class Inputs:
    lists: Sequence[Sequence[Path]]  # each list's shards
    top: Sequence[int | None]  # how many candidates to take from each
    unescape: bool = False
    source: Path | None = None
    references: Sequence[Path] = ()
    images: Path | None = None


@dataclass(frozen=True)
class Sentence:
    number: int
    texts: list[str]  # the distinct candidates, in the order of the lists
    systems: list[dict[int, Entry]]  # for each list, best first: a place in `texts`, and its entry
    source: str = ""
    references: Sequence[str] = ()
    image: str = ""


def merged(inputs: Inputs) -> Iterator[Sentence]:
    """Streams. A fault that only the end of the files can show is raised there."""
    names = [name_of(shards) for shards in inputs.lists]
    files = list(dict.fromkeys(filter(None, [inputs.source, inputs.images, *inputs.references])))
    streams: list[Iterator[Any]] = [read_nbest(*shards) for shards in inputs.lists]
    streams += map(read_lines, files)
    anchor = inputs.source or next(iter(inputs.references), None)
    checks = [_SourceCheck(name, anchor or names[0], bool(inputs.source)) for name in names]

    for number, row in enumerate(itertools.zip_longest(*streams)):
        if None in row:
            counts = [
                number + (item is not None) + sum(1 for _ in stream)
                for item, stream in zip(row, streams, strict=True)
            ]
            odd = next(i for i, count in enumerate(counts) if count != counts[0])
            raise InputError(
                f"{[*names, *files][odd]} has {counts[odd]:,} sentences but {names[0]} has "
                f"{counts[0]:,}. One is cut off, or they belong to different source files; "
                "empty lines count."
            )
        lines: dict[Path | None, str] = dict(zip(files, row[len(names) :], strict=True))
        source = lines.get(inputs.source, "")
        places: dict[str, int] = {}
        systems: list[dict[int, Entry]] = []
        for found, top in zip(row, inputs.top, strict=False):
            systems.append({})
            for entry in found.entries[:top]:
                text = _ESCAPE.sub(_unescaped, entry.text) if inputs.unescape else entry.text
                systems[-1].setdefault(places.setdefault(text, len(places)), entry)
        for check, found in zip(checks, row, strict=False):
            check.add(number, lines[anchor] if anchor else row[0].entries[0].text, found)
        references = [lines[path] for path in inputs.references]
        image = lines.get(inputs.images, "").strip()
        yield Sentence(number, list(places), systems, source, references, image)
    for check in checks:
        check.finish()


def in_chunks(sentences: Iterator[Sentence], candidates: int = 8192) -> Iterator[list[Sentence]]:
    """Enough candidates at a time to batch well, and few enough to keep memory flat."""
    chunk, count = [], 0
    for sentence in sentences:
        chunk.append(sentence)
        count += len(sentence.texts)
        if count >= candidates:
            yield chunk
            chunk, count = [], 0
    if chunk:
        yield chunk


def _unescaped(escape: re.Match[str]) -> str:
    return html.unescape(escape[0])


class _SourceCheck:
    """Notices a list of the right length that translates something else.

    fairseq repeats the source, up to tokenisation and unknown words. Other lists give only
    their lengths, which in a real translation follow the source's. With no source, the lengths
    of the references or of the first list stand in.
    """

    def __init__(self, name: str, source: object, is_source: bool) -> None:
        self._name, self._source, self._is_source = name, source, is_source
        self._in_a_row = 0
        self._compared, self._differ, self._first = 0, 0, 0
        self._sums = [0] * 6  # of 1, x, y, x², y² and xy

    def add(self, number: int, source: str, found: SentenceList) -> None:
        if found.source is None or not self._is_source:
            x, y = len(source), len(found.entries[0].text)
            terms = 1, x, y, x * x, y * y, x * y
            self._sums = [total + term for total, term in zip(self._sums, terms, strict=True)]
        elif "<unk>" not in found.source:
            self._compared += 1
            differs = _letters(found.source) != _letters(source)
            self._differ += differs
            self._first = self._first or differs * (number + 1)
            self._in_a_row = (self._in_a_row + 1) * differs
            if self._in_a_row == 10:
                raise InputError(
                    f"{self._name} translates another file than {self._source}: ten S- lines in "
                    f"a row differ, up to that of line {number + 1:,}."
                )

    def finish(self) -> None:
        if self._differ > self._compared / 5:
            raise InputError(
                f"{self._name} translates another file than {self._source}: {self._differ:,} of "
                f"its S- lines differ, first that of line {self._first:,}."
            )
        n, x, y, xx, yy, xy = self._sums
        spread = math.sqrt((n * xx - x * x) * (n * yy - y * y))
        if n >= 200 and n * xy - x * y < 0.15 * spread:
            raise InputError(
                f"{self._name} does not belong with {self._source}, or is in another order: "
                "the lengths of their sentences are unrelated."
            )


def _letters(text: str) -> str:
    return re.sub(r"\W", "", html.unescape(text).casefold())
