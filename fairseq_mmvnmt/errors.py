"""The one exception for faults that the user can fix."""

import sys


class InputError(ValueError):
    """A file or an option is wrong. Commands print the message without a traceback."""


def check_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file whose format this release does not know."""
    if found not in range(1, supported + 1):
        raise InputError(
            f"{what} has format version {found}, and this release reads up to {supported}. "
            "Upgrade fairseq_mmvnmt."
        )


def report(message: str) -> None:
    print("error:", message.strip().replace("\n", "\n       "), file=sys.stderr)
