"""Reads a list of any format, which its first telling line gives away."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest import fairseq, moses
from fairseq_mmvnmt.text.nbest.entries import Entry, NumberedLines, SentenceList, without_subwords

_LINES_OF_LOG = 10_000  # the most that may come before a list's first line
_NOT_PLAIN = re.compile(
    r".*\| (INFO|WARNING) \||INFO:|Traceback \(|\s*[0-9]+\s*\|\|\||.*\bH-[0-9]+\s+-?[0-9]"
)


def read_nbest(
    first: Path, *shards: Path, per_sentence: int | None = None
) -> Iterator[SentenceList]:
    """Each sentence's candidates, from sentence 0 on. Only fairseq's lists come in shards.

    A list with no sentence numbers has `per_sentence` lines for each, or else one. A list that
    numbers its sentences ignores it.
    """
    lines = enumerate(read_lines(first), 1)
    head = []
    for number, line in itertools.islice(lines, _LINES_OF_LOG):
        head.append((number, line))
        rest = itertools.chain(head[-1:], lines)
        if fairseq.LINE.fullmatch(line):
            others = ((path, enumerate(read_lines(path), 1)) for path in shards)
            return fairseq.read_fairseq(name_of([first, *shards]), [(first, rest), *others])
        if moses.LINE.fullmatch(line) and not shards:
            return moses.read_moses(first, rest)
    if shards:
        raise InputError(
            f"Several files after one --nbest are shards of fairseq's output, and {first} is not "
            "one. Give each list its own --nbest."
        )
    if not head or any(_NOT_PLAIN.match(line) for _, line in head):
        raise InputError(
            f"{first} holds no candidates. Expected Moses's '0 ||| text ||| features ||| score', "
            "fairseq's 'H-0<tab>score<tab>text', or one translation a line."
        )
    return _read_plain(first, itertools.chain(head, lines), per_sentence or 1)


def _read_plain(path: Path, lines: NumberedLines, per_sentence: int) -> Iterator[SentenceList]:
    while group := list(itertools.islice(lines, per_sentence)):
        if len(group) < per_sentence:
            raise InputError(
                f"{path} has {group[-1][0]:,} lines, which is no multiple of --per-sentence "
                f"{per_sentence}. It is cut off, or the number is wrong."
            )
        yield SentenceList(
            [Entry(without_subwords(line), -rank) for rank, (_, line) in enumerate(group)]
        )


def name_of(shards: Sequence[Path]) -> str:
    return " + ".join(map(str, shards))
