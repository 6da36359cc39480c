"""Signs that a translation cannot be trusted."""

from collections.abc import Iterator

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.inference.engine import length_limit
from fairseq_mmvnmt.text.form.style import TextStyle, scripts_of

_LONGEST_LOOP = 16  # tokens


def doubts_of(
    sentence: str, style: TextStyle, source: Tokens, translation: Tokens
) -> Iterator[str]:
    if unknown := [script for script in scripts_of([sentence]) if script not in style.scripts]:
        yield f"it has letters of a script that training never had ({', '.join(unknown)})"
    if loops(translation) and not loops(source):
        yield "its translation repeats itself"
    if len(translation) > length_limit(len(source)):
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
