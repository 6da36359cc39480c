"""What every reader gives: for each sentence, one system's candidates, best first."""

import re
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest import marks
from fairseq_mmvnmt.text.subwords import SPACE, join_pieces

MAX_CANDIDATES = 100_000  # for one sentence, in one list
SAMPLE_LINES = 100

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf)"

NumberedLines = Iterator[tuple[int, str]]
Sample = list[tuple[int, str]]  # a file's first lines that are neither empty nor from a log

_SCORE_OF = attrgetter("score")
_BPE_JOINT = re.compile(r"(?<=\S)@@(?: |$)")


class Entry(NamedTuple):
    text: str
    score: float  # the system's own; higher is better
    features: str = ""  # in Moses's syntax. Few commands need them, so they are parsed on demand.


class SentenceList(NamedTuple):
    entries: list[Entry]
    source: str | None = None  # if the list repeats it
    format: str = "plain"  # a short name that stays the same from release to release


def best_first(entries: list[Entry], format: str, source: str | None = None) -> SentenceList:
    return SentenceList(sorted(entries, key=_SCORE_OF, reverse=True), source, format)


def impossible_score(place: str) -> InputError:
    """-inf is a score, which decoders give to what they rule out. It sorts last."""
    return InputError(
        f"{place}: the score is infinitely good, so it would beat every real one. Decode this "
        "sentence again, or remove the line."
    )


def most(sample: Sample, test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for _, line in sample) > len(sample)


def parse_features(features: str) -> dict[str, float]:
    """`LM0= -4 tm: 1 2` gives LM0, tm and tm.2. Raises ValueError for a word that is neither."""
    values: dict[str, float] = {}
    name, count = "feature", 0
    for word in features.split():
        if word[-1] in "=:":
            name, count = word[:-1], 0
        elif "=" in word:  # cdec and Moses's sparse features
            key, _, value = word.rpartition("=")
            values[key] = float(value)
        else:
            count += 1
            while (key := name if count == 1 else f"{name}.{count}") in values:
                count += 1
            values[key] = float(word)
    return values


def is_in_pieces(text: str) -> bool:
    return text.startswith(SPACE) or f" {SPACE}" in text


def without_subwords(text: str, in_pieces: bool | None = None) -> str:
    """Also without special tokens. By default the text says if it is in SentencePiece's pieces."""
    if "<" in text or "[" in text:
        text = marks.without_special_tokens(text)
    if (SPACE in text and is_in_pieces(text)) if in_pieces is None else in_pieces:
        return join_pieces(marks.without_language_code(text).split(" "))
    if marks.JOINER in text or marks.MARKUP in text:
        return marks.without_opennmt_marks(text)
    return _BPE_JOINT.sub("", text) if "@" in text else text
