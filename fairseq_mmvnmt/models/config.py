"""An architecture's options and training facts, as the dataclass that fairseq's parser reads."""

from argparse import SUPPRESS
from dataclasses import field, make_dataclass
from enum import Enum
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass

from fairseq_mmvnmt.modules.options import typed_fields
from fairseq_mmvnmt.portable.architectures import Architecture
from fairseq_mmvnmt.portable.description import Description, TrainingFacts


def config_class(name: str, architecture: Architecture) -> type:
    """fairseq needs `Optional[...]`, and real types rather than strings."""
    entries, defaults = [], architecture.complete({})
    for entry, kind, may_be_none in [*architecture.option_fields, *typed_fields(TrainingFacts)]:
        is_option = entry.name in defaults
        choices = is_option and entry.metadata.get("choices")
        annotation: Any = ChoiceEnum(list(choices)) if choices else kind
        described = field(
            default=defaults.get(entry.name, entry.default),
            metadata={"help": entry.metadata.get("help", "") if is_option else SUPPRESS},
        )
        entries.append((entry.name, Optional[annotation] if may_be_none else annotation, described))
    return make_dataclass(f"{name.title()}Config", entries, bases=(FairseqDataclass,))


def describe(architecture: str, cfg: Any) -> Description:
    items = cfg.items() if hasattr(cfg, "items") else vars(cfg).items()
    values = {name: str(value) if isinstance(value, Enum) else value for name, value in items}
    return Description.from_config(values | {"_name": architecture}, "This checkpoint")
