"""Whether a list belongs with its source, and why it may have too many sentences."""

import html
import re

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.order import OrderCheck
from fairseq_mmvnmt.text.form.spelling import compose
from fairseq_mmvnmt.text.nbest.entries import SentenceList

_NUMBERED = {"fairseq", "marian", "mmvnmt", "moses", "nematus", "nmtpytorch", "sockeye-json"}


def per_sentence_hint(first: SentenceList, sentences: int, expected: int) -> str:
    """To end a message on a list with too many sentences, of which `first` is one."""
    if first.format in _NUMBERED or first.entries[1:] or not 0 < expected < sentences:
        return ""
    lines, rest = divmod(sentences, expected)
    return "" if rest else f"\nIf it has {lines} lines a sentence, pass --per-sentence {lines}."


class SourceCheck:
    """Notices a list of the right length that translates something else.

    fairseq repeats the source, up to tokenisation and unknown words. Other lists give only
    their lengths.
    """

    def __init__(self, name: str, source: object) -> None:
        self._name, self._source = name, source
        self._lengths = OrderCheck(name, source)
        self._in_a_row = 0
        self._compared, self._differ, self._first = 0, 0, 0

    def add(self, number: int, source: str, found: SentenceList) -> None:
        if found.source is None:
            self._lengths.add(found.entries[0].text, source)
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
        self._lengths.finish()


def _letters(text: str) -> str:
    return re.sub(r"\W", "", compose(html.unescape(text).casefold()))
