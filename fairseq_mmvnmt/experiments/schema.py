"""The keys that an experiment file may have, and the type of each."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

Keys = tuple[str, ...]

VERSION = 1
NAME, ANY_TEXT = "<name>", "<text>"  # stand for keys that the user chooses
_NAME = re.compile(r"[A-Za-z0-9_][\w-]*", re.ASCII)  # it becomes part of a folder's name

# A dictionary is a table, a list is an array of its one entry, and a tuple offers a choice.
_VALUE = str, int, float, bool
_OPTIONS = {NAME: (*_VALUE, [_VALUE])}
_SYSTEM = {
    "like": str,
    "label": str,
    "corpus": str,
    "seeds": [int],
    "reverse": bool,
    "train": _OPTIONS,
    "start-from": str,
    "only-with-image": bool,
    "more-data": [
        {"text": str, "translated-by": str, "tag": str, "weight": (int, float), "beam": int}
    ],
    "model": str,
    "ensemble": [str],
    "translate": _OPTIONS,
    "lists": {NAME: str},
    "rescore": [str],
    "forward": str,
    "backward": str,
    "mapping": _OPTIONS,
    "language-model": _OPTIONS,
    "photographs": str,
    "contrastive": str,
    "tune": _OPTIONS,
}
FILE = {
    "version": int,
    "include": [str],
    "variables": {NAME: str},
    "corpus": {
        NAME: {
            "source": str,
            "target": str,
            "features": str,
            "extractor": str,
            "patches": (bool, int),
            "prepare": _OPTIONS,
            "invented-names": bool,
            "splits": {NAME: {"text": str, "images": str, "features": str, "optional": bool}},
        }
    },
    "text": {NAME: {"language": str, "files": [str], "images": (str, [str])}},
    "contrastive": {NAME: str},
    "template": {NAME: _SYSTEM},
    "system": {NAME: _SYSTEM},
    "overrides": {"seeds": [int], "train": _OPTIONS, "translate": _OPTIONS},
    "table": {
        NAME: {
            "title": str,
            "systems": [str],
            "compare": [[str]],
            "splits": [str],
            "probe": (str, bool),
            "contrastive": [str],
            "evaluate": _OPTIONS,
            "columns": {ANY_TEXT: {NAME: str}},
        }
    },
}
_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "a table",
}


def faults(value: Any, shape: Any = FILE, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Each with the keys that lead to it."""
    choices = {
        (choice if isinstance(choice, type) else type(choice)): choice
        for choice in (shape if isinstance(shape, tuple) else [shape])
    }
    if type(value) not in choices:
        yield keys, f"must be {' or '.join(map(_WORDS.__getitem__, choices))}, not {value!r:.60}."
    elif isinstance(value, list):
        for entry in value:
            yield from faults(entry, choices[list][0], keys)
    elif isinstance(value, dict):
        for key, entry in value.items():
            if own := shape.get(key) or shape.get(NAME if _NAME.fullmatch(key) else ANY_TEXT):
                yield from faults(entry, own, (*keys, key))
            elif NAME in shape:
                yield (*keys, key), "is not a name. Use letters, digits, _ and -."
            else:
                yield (*keys, key), f"is unknown. {suggestion(key, shape)}"


def suggestion(name: str, known: Any) -> str:
    if close := difflib.get_close_matches(name, known, 1):
        return f"Did you mean {close[0]}?"
    return f"The choices are {', '.join(known)}." if known else "There are none."
