"""Lists of words that users write, and how a word of a text is compared with them."""

import re
from functools import lru_cache
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.casing import CASE_MARKS
from fairseq_mmvnmt.text.form.spelling import compose, joins_a_letter, unescape
from fairseq_mmvnmt.text.lines import read_lines

_NO_MARKS = dict.fromkeys(map(ord, CASE_MARKS))
_SEPARATOR = re.compile(r"[\s;，、；]|(?<!\d),|,(?!\d)")  # 1,000 is one word


def read_word_list(path: Path) -> frozenset[str]:
    """The `word_key` of each word. Lines, commas, semicolons or spaces come between them."""
    lines = (unescape(line) for line in read_lines(path) if not line.startswith("# "))
    words = frozenset(word_key(word) for line in lines for word in _SEPARATOR.split(line) if word)
    if not words:
        raise InputError(f"{path} holds no words.")
    return words


@lru_cache(2**16)
def word_key(word: str) -> str:
    """The same for any case, escapes and composition, and any punctuation around the word."""
    word = compose(unescape(word.lower().translate(_NO_MARKS))).replace("’", "'")
    letters = [i for i, c in enumerate(word) if c.isalnum() or joins_a_letter(c)]
    return word[letters[0] : letters[-1] + 1] if letters else word
