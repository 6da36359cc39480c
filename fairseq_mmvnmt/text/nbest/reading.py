"""Reads a list of any format, which its first lines give away."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest import columns, fairseq, json_lines, moses, not_text
from fairseq_mmvnmt.text.nbest.entries import (
    MAX_CANDIDATES,
    SAMPLE_LINES,
    NumberedLines,
    Sample,
    SentenceList,
    most,
)
from fairseq_mmvnmt.text.nbest.marks import ends_in_alignment
from fairseq_mmvnmt.text.nbest.plain import read_plain

_LINES_OF_LOG = 10_000  # the most that may come before a list's first line


def read_nbest(
    first: Path, *shards: Path, per_sentence: int | None = None
) -> Iterator[SentenceList]:
    """Each sentence's candidates, from sentence 0 on. Only fairseq's lists come in shards.

    A list with no sentence numbers has `per_sentence` lines for each, or else one. A list that
    numbers its sentences ignores it.
    """
    if per_sentence is not None and not 1 <= per_sentence <= MAX_CANDIDATES:
        raise InputError(f"--per-sentence runs from 1 to {MAX_CANDIDATES:,}, not {per_sentence}.")
    rest = enumerate(read_lines(first), 1)
    head = list(itertools.islice(rest, _LINES_OF_LOG))
    lines = itertools.chain(head, rest)
    if not head:
        raise InputError(f"{first} holds no candidates: it is empty.")
    if any(fairseq.CANDIDATE.match(line) for _, line in head if "\t" in line):
        others = ((path, enumerate(read_lines(path), 1)) for path in shards)
        return fairseq.read_fairseq(name_of([first, *shards]), [(first, lines), *others])
    if shards:
        raise InputError(
            f"Several files after one --nbest are shards of fairseq's output, and {first} is not "
            "one. Give each list its own --nbest."
        )
    return _read_one_file(first, head, lines, per_sentence)


def name_of(shards: Sequence[Path]) -> str:
    return " + ".join(map(str, shards))


def _read_one_file(
    path: Path, head: list[tuple[int, str]], lines: NumberedLines, per_sentence: int | None
) -> Iterator[SentenceList]:
    telling = ((n, line) for n, line in head if line.strip() and not not_text.is_log(line))
    sample: Sample = list(itertools.islice(telling, SAMPLE_LINES))
    if not most(sample, moses.LINE.match):
        if json_lines.fits(sample):
            return json_lines.read_json_lines(path, lines, per_sentence)
        for layout in columns.FORMATS:
            if layout.fits(sample):
                return layout.read(path, lines, sample, per_sentence)
        if most(sample, ends_in_alignment):
            return read_plain(path, lines, sample, per_sentence or 1)
    # Moses's own log has no form that tells it from text, and may be the greater part.
    numbered = ((n, line) for n, line in head if "|" in line and moses.LINE.match(line))
    if found := list(itertools.islice(numbered, SAMPLE_LINES)):
        return moses.read_moses(path, lines, found)
    return read_plain(path, lines, sample, per_sentence or 1)
