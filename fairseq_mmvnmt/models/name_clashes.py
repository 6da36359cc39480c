"""Names that fairseq has taken. It would ignore a second model or option in silence."""

from dataclasses import fields

from fairseq.dataclass.configs import FairseqConfig
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.registry import REGISTRIES

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.modules.options import flag
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES


def check_names_are_free(task_config: type) -> None:
    """A model's options share their command line with the task's, and with any of these."""
    groups = [entry.type for entry in fields(FairseqConfig)]
    for part in ("lr_scheduler", "optimizer"):
        groups += REGISTRIES[part]["dataclass_registry"].values()
    criteria = REGISTRIES["criterion"]["dataclass_registry"]
    configs = task_config, criteria["elbo"], criteria["label_smoothed_cross_entropy"]
    taken = {name for c in (*groups, *configs) for name in getattr(c, "__dataclass_fields__", ())}
    for name, architecture in ARCHITECTURES.items():
        if not issubclass(ARCH_MODEL_REGISTRY.get(name, TranslationModel), TranslationModel):
            raise InputError(f"fairseq has an architecture named {name}. Choose another name.")
        for entry, _, _ in architecture.option_fields:
            if entry.name in taken:
                raise InputError(
                    f"{name} cannot have {flag(entry.name)}, which is taken. Rename it."
                )
