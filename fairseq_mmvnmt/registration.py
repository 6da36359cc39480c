"""Makes the task, models, criterion and optimisers known to fairseq."""

import importlib
import sys
from types import TracebackType

from fairseq_mmvnmt.errors import InputError, report

_MODULES = "criterions.elbo", "optim.fused_adam", "optim.muon", "tasks.multimodal_translation"


def register() -> None:
    """Call this before using the plugin through fairseq's Python interface. It may be repeated."""
    for module in _MODULES:
        importlib.import_module(f"fairseq_mmvnmt.{module}")

    import torch
    from fairseq.distributed.utils import _TensorPlaceholder
    from fairseq.utils import import_user_module

    from fairseq_mmvnmt.models.name_clashes import check_names_are_free
    from fairseq_mmvnmt.models.translation_model import register_architectures
    from fairseq_mmvnmt.portable.checkpoints import checkpoint_types
    from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig

    if getattr(import_user_module, "memo", None):
        _settle_into_fairseqs_command()
    check_names_are_free(MultimodalTranslationConfig)
    register_architectures()
    # fairseq calls `torch.load` itself, and a distributed resume sends placeholders of tensors.
    torch.serialization.add_safe_globals([*checkpoint_types(), _TensorPlaceholder])


def _settle_into_fairseqs_command() -> None:
    """What changes the whole process, which is the plugin's own once `--user-dir` brought it in."""
    from fairseq_mmvnmt.modules.allocator import keep_freed_memory
    from fairseq_mmvnmt.tasks.command_guards import guard_commands

    guard_commands()
    keep_freed_memory()
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _excepthook


def _excepthook(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """In fairseq's commands too, a fault in the input ends with its message alone."""
    if not isinstance(error, InputError):
        sys.__excepthook__(kind, error, trace)
        return
    # torch puts a data worker's traceback in front of the message.
    report(str(error).rpartition(f"{InputError.__name__}: ")[2])
