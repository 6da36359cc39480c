"""Whether text is tokenised or lower-cased, and so how it has to be scored."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from fairseq_mmvnmt.errors import InputError

TOKENIZERS = ["none", "13a", "intl", "char", "zh", "ja-mecab", "ko-mecab"]

_STOP = re.compile(r"(.)(?:[.!?。]\s*$|, )")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{6}")  # Thai, kana, Han
_UNICODE_FORMS: list[Literal["NFC", "NFD"]] = ["NFC", "NFD"]
_EVIDENCE = 5  # sentences; fewer do not show how a file was prepared


def _stops(lines: Iterable[str]) -> Counter[str]:
    """In how many lines a comma or the final stop stands apart from its word, or touches it."""
    stops = (_STOP.search(line) for line in lines)
    return Counter("tokenised" if stop[1] == " " else "raw" for stop in stops if stop)


def _cases(lines: Iterable[str]) -> Counter[str]:
    cased = (line for line in lines if line.lower() != line.upper())
    return Counter("lower-cased" if line.islower() else "cased" for line in cased)


def _accents(lines: Iterable[str]) -> Counter[str]:
    """macOS and some PDF readers write ä as two characters."""
    forms = ([f for f in _UNICODE_FORMS if unicodedata.is_normalized(f, line)] for line in lines)
    return Counter(f"in Unicode's {found[0]}" for found in forms if len(found) == 1)


def _clear(votes: Counter[str]) -> str | None:
    """The form of nine lines in ten."""
    return next((f for f, n in votes.items() if n >= max(_EVIDENCE, 0.9 * votes.total())), None)


def guess_tokenizer(references: Iterable[str]) -> str:
    """sacrebleu's `none` unless most stops touch their word, and then its `13a`."""
    stops = _stops(references)
    return "13a" if stops["raw"] > stops["tokenised"] else "none"


def check_spaced(name: object, references: Sequence[str]) -> None:
    if 2 * sum(bool(_UNSPACED.search(line)) for line in references) > len(references):
        raise InputError(
            f"{name} has no spaces between its words. Pass --tokenize zh, ja-mecab or char."
        )


def check_alike(
    name: object, lines: Sequence[str], references: Sequence[str], tokens: bool, case: bool
) -> None:
    """Text in another form than its references would get a low score that means nothing."""
    for asked, votes, advice in (
        (tokens, _stops, "--tokenize 13a to score them as they are"),
        (tokens, _accents, "--tokenize to score them as they are"),
        (case, _cases, "--case lower to ignore that, or --case mixed to count it"),
    ):
        ours, theirs = (_clear(votes(text)) if asked else None for text in (lines, references))
        if ours and theirs and ours != theirs:
            raise InputError(
                f"{name} is {ours} but the references are {theirs}. Give both in one form; "
                f"`mmvnmt translate --tokenized` keeps a data folder's. Or pass {advice}."
            )
