"""How some lines were prepared, as far as they show it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from fairseq_mmvnmt.text.form.spelling import count_escapes

_EVIDENCE = 5  # sentences; fewer do not show a file's case or tokenisation
_ALL_LINES_UP_TO, _THEN_ONE_IN = 200, 8  # for what nearly every line shows

_STOP = re.compile(r"(?<=.)(?:[.!?。]\s*$|, )")
_HAN_AND_KANA = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f"  # with their punctuation
_THAI_AND_ITS_KIN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Lao, Burmese and Khmer
# Scripts that are written without spaces, and a length that their words stay under on average.
_UNSPACED_SCRIPTS = {
    "Han": (re.compile(f"[{_HAN_AND_KANA}]"), 4),
    "Thai": (re.compile(f"[{_THAI_AND_ITS_KIN}]"), 9),
}
UNSPACED_LETTER = re.compile(f"[{_HAN_AND_KANA}{_THAI_AND_ITS_KIN}]")
_KANA = re.compile("[\u3041-\u30fa]")


@dataclass(frozen=True)
class TextForm:
    """None stands for too little evidence, or evidence both ways."""

    tokenized: bool | None = None  # commas and final stops stand apart from their words
    lowercase: bool | None = None
    escaped: bool | None = None  # as by Moses: &apos; for '
    composed: bool | None = None  # ä is one character
    spaced: bool | None = None  # False for Japanese, Chinese or Thai that is not split into words


class FormEvidence:
    """Counts, a line at a time, what speaks for and against each field of `TextForm`."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.votes: dict[str, Counter[bool]] = defaultdict(Counter)
        self.unspaced_scripts: Counter[str] = Counter()  # lines in "Kana", "Han" and "Thai"
        self.lines = 0  # that are not blank
        for line in lines:
            self.add(line)

    def add(self, line: str, *alternatives: str) -> None:
        """`alternatives`, such as the rest of an n-best list, count for the spelling alone."""
        votes, together = self.votes, " ".join([line, *alternatives])
        escaped, bare = count_escapes(together)
        if escaped or bare:
            votes["escaped"][escaped > bare] += 1
        if not unicodedata.is_normalized("NFC", together):
            votes["composed"][False] += 1
        elif not unicodedata.is_normalized("NFD", together):
            votes["composed"][True] += 1
        if line.strip():
            self.lines += 1
            if self.lines <= _ALL_LINES_UP_TO or self.lines % _THEN_ONE_IN == 0:
                self._add_habits(line)

    def _add_habits(self, line: str) -> None:
        if stop := _STOP.search(line):
            self.votes["tokenized"][line[stop.start() - 1].isspace()] += 1
        if (words := line.replace("UNK", "")).lower() != words.upper():
            self.votes["lowercase"][words.islower()] += 1
        script = None if line.isascii() else _unspaced_script(line)
        self.votes["spaced"][script is None] += 1
        if script:
            self.unspaced_scripts[script] += 1

    def majority(self, field: str) -> bool | None:
        votes = self.votes[field]
        return None if votes[True] == votes[False] else votes[True] > votes[False]

    def form(self) -> TextForm:
        return TextForm(
            tokenized=self._clear("tokenized", against=0.9),
            # Truecased text has capitals only in names.
            lowercase=self._clear("lowercase", against=0.3),
            escaped=self.majority("escaped"),
            composed=self.majority("composed"),
            spaced=self.majority("spaced"),
        )

    def _clear(self, field: str, against: float) -> bool | None:
        """True takes nine lines in ten, and False the share `against`."""
        votes = self.votes[field]
        for answer, share in ((True, 0.9), (False, against)):
            if votes[answer] >= max(_EVIDENCE, share * votes.total()):
                return answer
        return None


def form_of(lines: Iterable[str]) -> TextForm:
    return FormEvidence(lines).form()


def _unspaced_script(line: str) -> str | None:
    for script, (letter, word_length) in _UNSPACED_SCRIPTS.items():
        if letter.search(line):
            runs = sum(map(bool, map(letter.search, line.split())))
            letters = len(letter.findall(line))
            if 4 * letters >= len(line) and (runs == 1 or letters > word_length * runs):
                return "Kana" if _KANA.search(line) else script
    return None
