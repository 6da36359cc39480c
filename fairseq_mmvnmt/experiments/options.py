"""A table of options in an experiment file, as a command's arguments."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.settings import Settings, Text, fault
from fairseq_mmvnmt.experiments.stage import Argument

_SEVERAL_VALUES = {"top", "per-sentence", "languages"}  # other options are repeated for each value
_LABELLED = re.compile(r"(words:|[\w-]+=)(.+)")  # as in --source-mask and --column


def arguments(options: Settings, taken: Collection[str] = ()) -> list[Argument]:
    """In one order, however they were written. `taken` are those that the stage sets itself."""
    words: list[Argument] = []
    for name, value in sorted(options.items()):
        if name in {*taken, "o", "output", "overwrite", "help"} or len(name) == 1:
            raise InputError(
                f"An experiment cannot give the option {name}. Options go by their long names, "
                "and each stage sets its own files, languages and seed."
            )
        values = [_argument(name, one) for one in (value if isinstance(value, list) else [value])]
        if value is True:
            words.append(f"--{name}")
        elif value is False or value in ("", []):
            continue
        elif name in _SEVERAL_VALUES:
            words += [f"--{name}", *values]
        else:
            words += [word for one in values for word in (f"--{name}", one)]
    return words


def existing(text: Text) -> Path:
    if not text or not text.path.exists():
        raise fault(text, f"{text.path if text else 'an empty path'} does not exist.")
    return text.path


def _argument(name: str, value: Any) -> Argument:
    """Text that names a file becomes an input of the stage."""
    if not isinstance(value, Text) or not value:
        return str(value)
    label, rest = found.groups() if (found := _LABELLED.fullmatch(value)) else ("", value)
    path = value.folder / Path(rest).expanduser()
    # A bare word, such as an architecture's name, may happen to be a folder's too.
    if not (label or "/" in rest or "." in rest or name in ("user-dir", "words", "ambiguity")):
        return str(value)
    if not os.path.exists(path):
        return str(value)
    return (label, path) if label else path
