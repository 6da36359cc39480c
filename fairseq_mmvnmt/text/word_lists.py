"""Lists of words that users write, and how a word of a text is compared with them."""

import logging
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.casing import CASE_MARKS
from fairseq_mmvnmt.text.form.spelling import folded, joins_a_letter, unescape
from fairseq_mmvnmt.text.lines import read_lines

logger = logging.getLogger(__name__)

_NO_MARKS = dict.fromkeys(map(ord, CASE_MARKS))
_SEPARATOR = re.compile(r"[\s;，、；]|(?<!\d),|,(?!\d)")  # 1,000 is one word
_NO_WORDS = re.compile(r"# |```|sep=.$")  # a comment, a code fence, a spreadsheet's first line
_FEWEST_FOR_A_COLUMN = 3  # lines


def read_word_list(path: Path) -> frozenset[str]:
    """The `word_key` of each word. Lines, commas, semicolons or spaces come between them."""
    rows = {
        number: {word_key(word) for word in _SEPARATOR.split(unescape(line)) if word}
        for number, line in enumerate(read_lines(path), 1)
        if line.strip() and not _NO_WORDS.match(line)
    }
    _check_for_columns(path, rows)
    several = [number for number, row in rows.items() if len(row) > 1]
    if 0 < 2 * len(several) < len(rows):  # a title, or a phrase
        logger.warning(f"{path}:{several[0]}: has several words, and each counts on its own")
    words = frozenset().union(*rows.values())
    if not words:
        raise InputError(f"{path} holds no words.")
    return words


def _check_for_columns(path: Path, rows: dict[int, set[str]]) -> None:
    """Counts, tags or articles beside most words would be taken for words themselves."""
    kinds = {
        number: {"a number" if re.fullmatch(r"[\d.,]+", word) else repr(word) for word in row}
        for number, row in rows.items()
    }
    counts = Counter(kind for row in kinds.values() if len(row) > 1 for kind in sorted(row))
    for kind, count in counts.most_common(1):
        if count >= _FEWEST_FOR_A_COLUMN and 2 * count > len(rows):
            first = next(number for number, row in kinds.items() if kind in row)
            raise InputError(
                f"{path}:{first}: most lines have {kind} beside a word, as in a second column. "
                "Give the words alone."
            )


@lru_cache(2**16)
def word_key(word: str) -> str:
    """The same for any case, escapes, composition and width, and any punctuation around it."""
    word = folded(unescape(word.lower().translate(_NO_MARKS))).replace("’", "'")
    letters = [i for i, c in enumerate(word) if c.isalnum() or joins_a_letter(c)]
    return word[letters[0] : letters[-1] + 1] if letters else word
