"""Makes the task, models, criterion and optimiser known to fairseq."""

import importlib
import sys
from pathlib import Path
from types import TracebackType

from fairseq_mmvnmt.errors import InputError, report

_MODULES = (
    "models.translation_model",
    "criterions.elbo",
    "optim.fused_adam",
    "tasks.multimodal_translation",
)


def register() -> None:
    """Call this before using the plugin from Python. Calling it again does nothing more."""
    for module in _MODULES:
        importlib.import_module(f"fairseq_mmvnmt.{module}")

    from fairseq.utils import import_user_module

    from fairseq_mmvnmt.models.checkpoints import allow_checkpoint_types
    from fairseq_mmvnmt.tasks.command_guards import guard_commands

    allow_checkpoint_types()
    user_dirs = getattr(import_user_module, "memo", ())
    if any(Path(folder).resolve() == Path(__file__).resolve().parent for folder in user_dirs):
        guard_commands()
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
