"""The TOML file in which a user describes one distinction that the target language makes."""

import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.text.form.spelling import compose
from fairseq_mmvnmt.text.lines import read_lines

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 1
SLOT = "{}"

# Source words, and their translation in each reading. It is empty in a reading that they rule out.
Translations = dict[str, list[str]]
Respellings = dict[str, str]  # a regular expression, and what replaces it


@dataclass(frozen=True)
class Reading:
    """One side of the distinction, such as feminine. Each list holds words or phrases."""

    name: str
    source: list[str]  # what is replaced in a source
    target: list[str]  # and in its target
    shown_by: list[str]  # in a source, these say that its image shows this reading
    cues: list[str]  # in the rest of a source, these still state the reading
    unless_target: list[str]  # in the rest of a target, these agree with what was replaced


@dataclass(frozen=True)
class Table:
    path: Path
    languages: tuple[str, str]
    only_at_start: bool
    agreeing: list[str] | None  # all target words that can agree with a phrase, if they are known
    readings: list[Reading]
    words: Translations
    frames: Translations  # each has a SLOT for a word
    respellings: tuple[Respellings, Respellings]  # of new phrases, in the source and the target

    def check_languages(self, languages: tuple[str, str]) -> None:
        if self.languages != languages:
            own, other = "-".join(self.languages), "-".join(languages)
            raise InputError(f"{self.path} is for {own}, not {other}.")


def read_table(path: Path) -> Table:
    try:
        entries = tomllib.loads(compose("\n".join(read_lines(path))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}.") from None
    check_version(entries.pop("version", VERSION), VERSION, path)
    try:
        return _table(path, entries)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table(path: Path, entries: dict[str, Any]) -> Table:
    known = "languages", "only_at_start", "agreeing", "readings", "words", "frames", "respell"
    _section(entries, "the table", known)
    languages = _phrases(entries.get("languages"), "languages")
    if len(languages) != 2:
        raise InputError('languages must name the source\'s and the target\'s, as in ["en", "de"].')
    if not isinstance(only_at_start := entries.get("only_at_start", False), bool):
        raise InputError("only_at_start must be true or false.")
    agreeing = _phrases(entries["agreeing"], "agreeing") if "agreeing" in entries else None
    readings = [_reading(*one) for one in _section(entries.get("readings"), "[readings]").items()]
    if len(readings) < 2:
        raise InputError("a distinction needs two [readings.NAME] or more.")
    words = _translations(entries.get("words"), "[words]", readings)
    bare = {SLOT: [SLOT] * len(readings)}
    frames = _translations(entries.get("frames", bare), "[frames]", readings)
    for source, targets in frames.items():
        if any(frame.count(SLOT) != 1 for frame in (source, *filter(None, targets))):
            raise InputError(f"{source!r} in [frames] needs one {SLOT}, as do its translations.")
    respell = _section(entries.get("respell", {}), "[respell]", ("source", "target"))
    respellings = _respellings(respell, "source"), _respellings(respell, "target")
    pair = languages[0], languages[1]
    return Table(path, pair, only_at_start, agreeing, readings, words, frames, respellings)


def _reading(name: str, value: object) -> Reading:
    keys, where = ("source", "target", "shown_by", "cues", "unless_target"), f"[readings.{name}]"
    entries = _section(value, where, keys)
    lists = {key: _phrases(entries.get(key, []), f"{key} in {where}") for key in keys}
    if not (lists["source"] and lists["target"]):
        raise InputError(f"{where} needs both source and target: the phrases to replace.")
    return Reading(name, **lists)


def _translations(value: object, where: str, readings: list[Reading]) -> Translations:
    entries = _section(value, where)
    for source, targets in entries.items():
        listed = isinstance(targets, list) and all(isinstance(one, str) for one in targets)
        if not (listed and len(targets) == len(readings) and any(targets) and source.strip()):
            names = ", ".join(reading.name for reading in readings)
            raise InputError(f"{source!r} in {where} needs a list of its translations: {names}.")
    if not any(map(all, entries.values())):
        raise InputError(f"{where} needs an entry that has a translation in every reading.")
    return entries


def _respellings(respell: dict[str, Any], side: str) -> Respellings:
    entries = _section(respell.get(side, {}), f"[respell.{side}]")
    for pattern, replacement in entries.items():
        try:
            re.sub(pattern, replacement, "")
        except (re.error, TypeError, IndexError) as error:
            raise InputError(f"{pattern!r} in [respell.{side}] cannot be used: {error}.") from None
    return entries


def _section(value: object, where: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} is missing, or is not a section.")
    if known and (unknown := [key for key in value if key not in known]):
        raise InputError(f"{where} has {unknown[0]!r}, and takes only {', '.join(known)}.")
    return value


def _phrases(value: object, where: str) -> list[str]:
    if not (isinstance(value, list) and all(isinstance(v, str) and v.strip() for v in value)):
        raise InputError(f"{where} must be a list of words or phrases, each in quotes.")
    return value
