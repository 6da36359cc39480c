"""Reads a list of any format, which its first telling line gives away."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest import fairseq, moses
from fairseq_mmvnmt.text.nbest.entries import Entry, SentenceList, without_subwords

_LINES_OF_LOG = 10_000  # the most that may come before a list's first line
_NOT_PLAIN = re.compile(
    r".*\| (INFO|WARNING) \||INFO:|Traceback \(|\s*[0-9]+\s*\|\|\||.*\bH-[0-9]+\s+-?[0-9]"
)


def read_nbest(first: Path, *shards: Path) -> Iterator[SentenceList]:
    """Each sentence's candidates, from sentence 0 on. Only fairseq's lists come in shards."""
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
    return (
        SentenceList([Entry(without_subwords(line), 0)]) for _, line in itertools.chain(head, lines)
    )


def name_of(shards: Sequence[Path]) -> str:
    return " + ".join(map(str, shards))
