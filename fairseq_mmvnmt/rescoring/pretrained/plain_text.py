"""Pretrained models learnt from text as people write it, and lists are often tokenised."""

import re

from fairseq_mmvnmt.text.form.description import UNSPACED_LETTER
from fairseq_mmvnmt.text.form.spelling import compose, unescape

_UNSPACED = UNSPACED_LETTER.pattern
_ADDED_SPACE = re.compile(
    rf"(?<={_UNSPACED}) (?={_UNSPACED})"
    r"| (?=[.,;:!?)](?: |$))|(?<=\() "
    r"|(?<=\w) (?='\w)|(?<=\w') (?=\w)"
)


def as_written(text: str) -> str:
    """Without Moses's escapes and the spaces that a tokeniser adds, in any language."""
    return _ADDED_SPACE.sub("", compose(unescape(text)).replace(" @-@ ", "-"))
