"""Reads experiment files and `--set`s into one table, in which later settings win."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.experiments.schema import VERSION, Keys, faults, suggestion
from fairseq_mmvnmt.text.lines import read_lines

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Settings = dict[str, Any]

_VARIABLE = re.compile(r"\$\{([\w-]+)\}")


class Text(str):
    """A setting's text, which remembers where it was written."""

    origin: str  # for messages
    folder: Path  # from which a relative path starts

    @staticmethod
    def of(text: str, origin: str, folder: Path) -> "Text":
        made = Text(text)
        made.origin, made.folder = origin, folder
        return made

    @property
    def path(self) -> Path:
        return self.folder / Path(self).expanduser()


def read_settings(files: Sequence[Path], changes: Sequence[str] = ()) -> Settings:
    """With variables filled in, and each system's template and the overrides applied."""
    seen: set[Path] = set()
    settings = reduce(merged, (part for file in files for part in _parts(file, seen)), Settings())
    settings["table"] = settings.get("table") or {"results": {}}
    used: set[str] = set()
    _map_texts(settings, lambda text: used.update(_VARIABLE.findall(text)))
    for change in changes:
        settings = merged(settings, _change(change, used, settings))
    variables = settings.pop("variables", {})
    settings = _map_texts(settings, lambda text: _filled(text, variables))
    overrides = settings.get("overrides", {})
    for name, system in settings.get("system", {}).items():
        system = _with_template(system, settings.get("template", {}))
        applying = {"translate", "train", "seeds"} if "train" in system else {"translate"}
        settings["system"][name] = merged(
            system, {key: value for key, value in overrides.items() if key in applying}
        )
        if "language-model" in system:
            settings["system"][name]["language-model"] = system["language-model"] | overrides.get(
                "train", {}
            )
    return settings


def merged(earlier: Settings, later: Settings) -> Settings:
    """Tables are joined key by key. Anything else is replaced."""
    return earlier | {
        key: merged(earlier.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in later.items()
    }


def named(kind: str, name: str, known: Settings) -> Any:
    if name not in known:
        raise fault(name, f"there is no {kind} named {name!r}. {suggestion(name, known)}")
    return known[name]


def fault(setting: object, message: str) -> InputError:
    """Names the file that has `setting`, if that is known."""
    return InputError(f"{setting.origin}: {message}" if isinstance(setting, Text) else message)


def _parts(file: Path, seen: set[Path]) -> Iterator[Settings]:
    """What `file` includes, and then itself. Each file counts once, where it first comes."""
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    lines = list(read_lines(file))
    try:
        settings = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not TOML: {error}.") from None
    check_version(settings.pop("version", VERSION), VERSION, file)
    for keys, problem in faults(settings):
        raise InputError(f"{file}:{_line_of(keys, lines)}: {'.'.join(keys)} {problem}")
    for other in settings.pop("include", []):
        yield from _parts(file.parent / other, seen)
    yield _map_texts(settings, lambda text: Text.of(text, str(file), file.absolute().parent))


def _line_of(keys: Keys, lines: list[str]) -> int:
    """The first line by which the file has set `keys`."""
    for number, line in enumerate(lines, 1):
        with suppress(tomllib.TOMLDecodeError, KeyError):
            if keys[-1] in line:
                reduce(_entry, keys, tomllib.loads("\n".join(lines[:number])))
                return number
    return next((number for number, line in enumerate(lines, 1) if keys[-1] in line), 1)


def _entry(value: Any, key: str) -> Any:
    return (reduce(merged, value) if isinstance(value, list) else value)[key]


def _change(change: str, variables: set[str], settings: Settings) -> Settings:
    key, equals, text = change.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {change!r}.")
    keys = key.split(".") if "." in key else ["variables", key]
    if keys[0] == "variables" and keys[1] not in variables:
        raise InputError(f"--set {key}: no file uses it. {suggestion(keys[1], sorted(variables))}")
    known = settings.get(keys[0], {})
    if keys[0] in ("system", "template", "corpus", "text", "table") and keys[1] not in known:
        raise InputError(f"--set {key}: there is no such {keys[0]}. {suggestion(keys[1], known)}")
    readings: list[Any] = [text]
    with suppress(tomllib.TOMLDecodeError):
        readings.insert(0, tomllib.loads(f"value = {text}")["value"])
    problems = []
    for value in readings:
        changed = reduce(lambda inner, key: {key: inner}, reversed(keys), value)
        if not (found := list(faults(changed))):
            return _map_texts(changed, lambda text: Text.of(text, f"--set {key}", Path.cwd()))
        problems += found
    raise InputError(f"--set {'.'.join(problems[0][0])} {problems[0][1]}")


def _filled(text: Text, variables: dict[str, Text], within: Keys = ()) -> Text:
    """A path that begins with a variable starts from where that variable was set."""

    def value(found: re.Match[str]) -> Text:
        if (name := found[1]) not in variables:
            raise fault(text, f"{found[0]} has no value. Pass --set {name}=VALUE.")
        if name in within:
            raise fault(text, f"{found[0]} is defined by itself.")
        return _filled(variables[name], variables, (*within, name))

    source = value(first) if (first := _VARIABLE.match(text)) else text
    return Text.of(_VARIABLE.sub(value, text), text.origin, source.folder)


def _with_template(system: Settings, templates: Settings, within: Keys = ()) -> Settings:
    if (name := system.get("like")) is None:
        return system
    if name in within:
        raise fault(name, f"the template {name} is like itself.")
    template = named("template", name, templates)
    return merged(_with_template(template, templates, (*within, name)), system)


def _map_texts(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(entry, change) for key, entry in value.items()}
    if isinstance(value, list):
        return [_map_texts(entry, change) for entry in value]
    return change(value) if isinstance(value, str) else value
