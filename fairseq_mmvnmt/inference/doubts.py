"""Signs that a translation cannot be trusted."""

import re
import unicodedata
from collections.abc import Iterator

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.text.form.style import scripts_of

_LONGEST_LOOP = 16  # tokens
_NUMBER = re.compile(r"(?<![#0-9])[0-9]{3,}")  # but not the escape &#124;
_DIGIT_GAP = re.compile(r"(?<=[0-9])[., ](?=[0-9]{3})")


def doubts_of(
    sentence: str, engine: Engine, source: Tokens, translation: Tokens, text: str
) -> Iterator[str]:
    """`engine` read `sentence` as `source`, and `text` is what `translation` spells."""
    codec = engine.source
    if unknown := [name for name in scripts_of([sentence]) if name not in codec.style.scripts]:
        yield f"it has letters of a script that training never had ({', '.join(unknown)})"
    elif strange := codec.unknown_characters(sentence):
        yield f"it has characters that training never had ({' '.join(strange[:5])})"
    # Numbers below 100 are often spelt out, and 1,000 may become 1.000 or 1 000.
    digits = _DIGIT_GAP.sub("", unicodedata.normalize("NFKC", text))
    if lost := [n for n in _NUMBER.findall(_DIGIT_GAP.sub("", sentence)) if n not in digits]:
        yield f"its translation lacks the number {lost[0]}"
    if loops(translation) and not loops(source):
        yield "its translation repeats itself"
    if len(translation) > engine.length_limit(len(source)):
        yield "its translation ran on to the length limit"


def loops(tokens: Tokens) -> bool:
    """Whether some tokens come three times in a row, or a single one four times."""
    if len(tokens) - len(set(tokens)) < 3:
        return False
    for period in range(1, min(_LONGEST_LOOP, len(tokens) // 3) + 1):
        repeats = bytes(a == b for a, b in zip(tokens, tokens[period:], strict=False))
        if b"\1" * max(3, 2 * period) in repeats:
            return True
    return False
