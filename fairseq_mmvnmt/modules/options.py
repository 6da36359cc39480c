"""How a part of a model declares its options, as the fields of a dataclass.

A field becomes a flag of fairseq-train, and is saved with the model. An option is taken to
decide what the weights mean, so that training cannot go on with another value, unless it is
declared as `adjustable`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, field, fields
from typing import Any, TypeVar, get_args, get_type_hints

from fairseq_mmvnmt.errors import InputError

Options = TypeVar("Options")

SCALARS = bool, int, float, str


def option(
    default: Any,
    help: str,
    *,
    adjustable: bool = False,
    choices: Sequence[str] = (),
    rule: tuple[Callable[[Any], bool], str] | None = None,
) -> Any:
    """`rule` is a test of the value, and the same in words."""
    if choices:
        rule = choices.__contains__, " or ".join(choices)
    facts = {"help": help, "adjustable": adjustable, "choices": choices, "rule": rule}
    return field(default=default, metadata=facts)


def width(default: int, help: str) -> Any:
    return option(default, help, rule=(lambda value: value >= 1, "at least 1"))


def rate(default: float | None, help: str) -> Any:
    rule = (lambda value: 0 <= value < 1), "at least 0 and below 1"
    return option(default, help, adjustable=True, rule=rule)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def typed_fields(options: Any) -> list[tuple[Field[Any], type, bool]]:
    """Each field of a class of options, with its type and whether it may be None."""
    hints, found = get_type_hints(options), []
    for entry in fields(options):
        kinds = set(get_args(hints[entry.name]) or [hints[entry.name]])
        kind, *others = kinds - {type(None)}
        if others or kind not in SCALARS:
            raise InputError(
                f"{options.__qualname__}.{entry.name} cannot be saved with a model. An option is "
                "a bool, an int, a float or a str, or one of these or None."
            )
        found.append((entry, kind, type(None) in kinds))
    return found


def parse_options(options: type[Options], values: Mapping[str, Any]) -> Options:
    """Takes its own out of `values`, and checks each."""
    chosen = {}
    for entry, kind, may_be_none in typed_fields(options):
        value = chosen[entry.name] = values.get(entry.name, entry.default)
        if value is None and may_be_none:
            continue
        holds, wording = entry.metadata.get("rule") or (lambda _: True, f"a {kind.__name__}")
        if not (isinstance(value, (int, float) if kind is float else kind) and holds(value)):
            raise InputError(f"{flag(entry.name)} must be {wording}, not {value!r}.")
    return options(**chosen)
