"""The words in which two candidates differ, which is all that a photograph can decide."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

from fairseq_mmvnmt.rescoring.pretrained.plain_text import as_written

_KANJI, _KATAKANA, _HIRAGANA = "\u3005\u3400-\u9fff", "\u30a1-\u30fa\u30fc", "\u3041-\u309f"
_OTHER = rf"[^\s!-/:-@\[-`{{-~«»¿¡\u2010-\u2027\u3000-\u30ff{_KANJI}\uff01-\uff0f\uff1a-\uff1f]"
# Japanese has no spaces, but a change of script is nearly always a word's edge. Its grammar is
# written in hiragana, of which each letter stands alone.
_WORD = re.compile(rf"[{_KANJI}]+|[{_KATAKANA}]+|[{_HIRAGANA}]|{_OTHER}+(?:-{_OTHER}+)*")
_PARTICLE = re.compile(f"[{_HIRAGANA}]")

Replacement = tuple[str, str]


def replacements(first: str, second: str) -> list[Replacement]:
    """Each stretch of `first` that `second` puts otherwise, with that one's own, in lower case.

    Words that only one of them has come with their neighbours. Punctuation counts for nothing.
    """
    if first > second:  # so that neither has an advantage
        return [(ours, theirs) for theirs, ours in replacements(second, first)]
    found = [list(_WORD.finditer(as_written(text).lower())) for text in (first, second)]
    ours, theirs = ([word[0] for word in side] for side in found)
    stretches = []
    for kind, a, b, c, d in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if kind in ("insert", "delete"):
            before, after = (_is_a_word(ours, place) for place in (a - 1, b))
            a, b, c, d = a - before, b + after, c - before, d + after
        if kind != "equal" and a < b and c < d:
            stretches.append((_spanned(found[0][a:b]), _spanned(found[1][c:d])))
    return stretches


def words_in(text: str) -> list[str]:
    return _WORD.findall(as_written(text).lower())


def word_before(word: str, text: str) -> str:
    """Empty if there is none."""
    return next((before for before, own in pairwise(words_in(text)) if own == word), "")


def main_words(replacement: Replacement) -> Replacement | None:
    """The longest word of each stretch that the other lacks, if both have one."""
    ours, theirs = ([word.strip(",.;:!?") for word in one.split()] for one in replacement)
    first, second = (
        max((word for word in own if word not in other), key=len, default="")
        for own, other in ((ours, theirs), (theirs, ours))
    )
    return (first, second) if first and second else None


def _is_a_word(words: list[str], place: int) -> bool:
    return 0 <= place < len(words) and not _PARTICLE.fullmatch(words[place])


def _spanned(words: list[re.Match[str]]) -> str:
    return words[0].string[words[0].start() : words[-1].end()]
