"""The words of a sentence, the same for any case, tokenisation and punctuation."""

import re
from collections.abc import Iterable

from fairseq_mmvnmt.text.form.description import UNSPACED_LETTER
from fairseq_mmvnmt.text.form.spelling import compose, joins_a_letter, unescape

_UNSPACED = UNSPACED_LETTER.pattern
_GAP = re.compile(f"(?<={_UNSPACED}) +(?={_UNSPACED})")
_WORD = rf"[\u30a1-\u30fc]+|{_UNSPACED}|(?:(?!{_UNSPACED})\S)+"


def words_of(sentence: str, known: Iterable[str] = ()) -> list[str]:
    """In a script without spaces, a word is one of `known`, a run of katakana, or a letter."""
    text = compose(unescape(sentence.lower()))
    letters = "".join(c if c.isalnum() or joins_a_letter(c) else " " for c in text)
    unspaced = sorted(filter(UNSPACED_LETTER.match, known), key=len, reverse=True)
    whole = (rf"{re.escape(word)}(?!(?<=[\u30a1-\u30fc])[\u30a1-\u30fc])" for word in unspaced)
    return re.findall("|".join([*whole, _WORD]), _GAP.sub("", letters))
