"""What a check found."""

from collections.abc import Callable
from typing import NamedTuple

from fairseq_mmvnmt.errors import InputError


class Finding(NamedTuple):
    verdict: str  # "ok", "note" or "FAULT"
    subject: str
    text: str


def check(subject: str, examine: Callable[[], str], fix: str, optional: bool = False) -> Finding:
    """`examine` says what it saw, or raises what is wrong."""
    try:
        return Finding("ok", subject, examine())
    except Exception as error:  # a broken installation can raise anything
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Finding("note" if optional else "FAULT", subject, f"{cause}\n{fix}".strip())
