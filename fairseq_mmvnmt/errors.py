"""The one exception for faults that the user can fix."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial


class InputError(ValueError):
    """A file or an option is wrong. Commands print the message without a traceback."""


class SentenceError(InputError):
    """A fault of one sentence among several."""

    def __init__(self, place: int, fault: str) -> None:
        """`place` counts from 0, and `fault` follows a subject."""
        super().__init__(f"Sentence {place + 1:,} {fault}")
        self.place, self.fault = place, fault


@contextmanager
def as_lines_of(path: object, lines: Sequence[int] | None = None) -> Iterator[None]:
    """Names a faulty sentence by file and line. `lines` has each one's, counting from 0."""
    try:
        yield
    except SentenceError as error:
        line = error.place if lines is None else lines[error.place]
        if path is None:
            raise SentenceError(line, error.fault) from None
        raise InputError(f"{path}:{line + 1}: this sentence {error.fault}") from None


def check_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if found not in range(1, supported + 1):
        raise InputError(
            f"{what} has format version {found!r}, and this release reads up to {supported}. "
            "Upgrade fairseq_mmvnmt."
        )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}. In the plugin's checkout, run: pip install '.[{extra}]'"
        ) from None


needs_image_extra = partial(needs_extra, "images")


def report(message: str) -> None:
    print("error:", message.strip().replace("\n", "\n       "), file=sys.stderr)
