"""The one exception for faults that the user can fix."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or an option is wrong. Commands print the message without a traceback."""


def check_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if found not in range(1, supported + 1):
        raise InputError(
            f"{what} has format version {found!r}, and this release reads up to {supported}. "
            "Upgrade fairseq_mmvnmt."
        )


@contextmanager
def needs_image_extra() -> Iterator[None]:
    """Goes around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}. In the plugin's checkout, run: pip install '.[images]'"
        ) from None


def report(message: str) -> None:
    print("error:", message.strip().replace("\n", "\n       "), file=sys.stderr)
