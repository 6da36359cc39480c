"""Finds and writes a table's phrases in one language of a corpus, whatever form its text has."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from fairseq_mmvnmt.ambiguity.table import Respellings
from fairseq_mmvnmt.text.form.description import form_of
from fairseq_mmvnmt.text.form.spelling import escape
from fairseq_mmvnmt.text.moses import tokenize_keeping_case

_IN_A_WORD = r"[\w-]"


class Gap(NamedTuple):
    """A sentence with a phrase taken out."""

    before: str
    after: str
    capital: bool  # whether the phrase began the sentence with one

    @staticmethod
    def at(found: re.Match[str]) -> "Gap":
        before, after = found.string[: found.start()], found.string[found.end() :]
        return Gap(before, after, found[0][0].isupper() and not before.strip())

    @property
    def rest(self) -> str:
        return f"{self.before} {self.after}"

    def filled(self, phrase: str) -> str:
        first = phrase[0].upper() if self.capital else phrase[0]
        return f"{self.before}{first}{phrase[1:]}{self.after}"


class Phrases:
    """A table is written as ordinary text, and `lines` may be tokenised or in lower case."""

    def __init__(self, lines: Sequence[str], language: str, respellings: Respellings) -> None:
        self._form, self._language, self._respellings = form_of(lines), language, respellings
        self.written = cache(self._written)

    def pattern(self, phrases: Iterable[str]) -> re.Pattern[str]:
        """Matches the longest of them, as whole words and in any case."""
        spelt = sorted(map(self._in_form, phrases), key=len, reverse=True)
        return re.compile("|".join(map(self._whole, spelt)) or "(?!)", re.IGNORECASE)

    def _written(self, phrase: str) -> str:
        for pattern, replacement in self._respellings.items():
            phrase = re.sub(pattern, replacement, phrase)
        return self._in_form(phrase)

    def _in_form(self, phrase: str) -> str:
        if self._form.tokenized and self._form.spaced is not False:
            phrase = tokenize_keeping_case(phrase, self._language)
            phrase = escape(phrase) if self._form.escaped else phrase
        return (phrase.lower() if self._form.lowercase else phrase).strip()

    def _whole(self, phrase: str) -> str:
        pattern = r"\s+".join(map(re.escape, phrase.split())).replace("'", "['’]")
        if self._form.spaced is False:
            return pattern
        start = f"(?<!{_IN_A_WORD})" if phrase[0].isalnum() else ""
        return start + pattern + (f"(?!{_IN_A_WORD})" if phrase[-1].isalnum() else "")
