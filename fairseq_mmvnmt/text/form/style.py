"""What a model's training text was like, and bringing other text into line with it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import FormEvidence, TextForm, form_of
from fairseq_mmvnmt.text.form.spelling import compose, escape, single_spaced, unescape
from fairseq_mmvnmt.text.moses import detokenize, tokenize_keeping_case

_UNSPACED_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR"}
_LONGEST_WORD = 8  # characters, in those scripts
_GAP = re.compile(r"(?<=[^\0-\u0dff]) | (?=[^\0-\u0dff])")
_INNER_STOP = re.compile(r"[.!?] \S|[。！？]\S")


@dataclass(frozen=True)
class TextStyle:
    form: TextForm
    scripts: list[str]  # of its letters, as Unicode's names begin: LATIN, CJK, HIRAGANA
    one_sentence_a_line: bool
    like_moses: bool = False  # tokenised, and so that Moses would leave it as it is

    def imitated_by(self, lines: Sequence[str], language: str) -> list[str]:
        """Each line is judged alone, and changed only where it shows another form."""
        form = self.form
        if form.spaced and _UNSPACED_SCRIPTS & {*self.scripts}:
            phrases = [line for line in lines if len(line) >= _LONGEST_WORD]
            if form_of(phrases).spaced is False:
                raise InputError(
                    f"The model's {language} is split into words, and this has no spaces: "
                    f"{phrases[0][:30]!r}. Split it with the segmenter of the training text."
                )
        return [self._imitated_by(line, language) for line in single_spaced([*lines])]

    def _imitated_by(self, line: str, language: str) -> str:
        form, line = self.form, compose(line)
        seen = FormEvidence([line]).majority
        if form.spaced is False:
            line = _GAP.sub("", line) if seen("spaced") else line
        elif self.like_moses or (form.tokenized and seen("tokenized") is False and seen("spaced")):
            line = tokenize_keeping_case(line, language)
        elif form.tokenized is False and seen("tokenized"):
            (line,) = detokenize([line], language)
        if form.escaped is not None:
            line = escape(line) if form.escaped and form.tokenized else unescape(line)
        line = line.lower() if form.lowercase else line
        return unicodedata.normalize("NFD", line) if form.composed is False else line

    def check_case(self, lines: Sequence[str], name: str) -> None:
        """For text that will be scored. Capitals that were taken away cannot be put back."""
        if self.form.lowercase is False and form_of(lines).lowercase:
            raise InputError(
                f"The model was trained on cased text, and {name} are lower-cased, so their "
                "scores would mean little. Give them with their capitals."
            )

    @staticmethod
    def of(lines: Sequence[str], language: str, multi30k_form: bool) -> "TextStyle":
        form, several = form_of(lines), sum(map(bool, map(_INNER_STOP.search, lines)))
        like_moses = multi30k_form
        if form.tokenized and form.spaced and not multi30k_form:
            some = list(map(unescape, lines[:300]))
            changed = sum(tokenize_keeping_case(line, language) != line for line in some)
            like_moses = changed < len(some) / 50
        return TextStyle(form, scripts_of(lines), several <= len(lines) / 5, like_moses)


def scripts_of(lines: Iterable[str]) -> list[str]:
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", "".join(set("".join(lines)))))
    return sorted(set(map(_script_of, letters)))


@cache
def _script_of(letter: str) -> str:
    return re.split("[ -]", unicodedata.name(letter, "UNNAMED"))[0]
