"""Which checkpoint a training run starts from."""

import logging
import zipfile
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import copy_file
from fairseq_mmvnmt.models.checkpoints import numbered_checkpoints, read_state
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig

logger = logging.getLogger(__name__)

_LAST = "checkpoint_last.pt"


def checkpoint_to_restore(cfg: MultimodalTranslationConfig) -> Path | None:
    """The checkpoint that fairseq is about to load over the new model, if any."""
    if cfg.warm_start and cfg.finetune_from_model:
        raise InputError("Pass --warm-start or --finetune-from-model, not both.")
    if cfg.restore_file != _LAST:
        return Path(cfg.restore_file) if Path(cfg.restore_file).is_file() else None
    if (last := Path(cfg.save_dir, _LAST)).is_file():
        if not zipfile.is_zipfile(last):  # a zip file's index is at its end
            _replace_with_newest_whole(last)
        return last
    return Path(cfg.finetune_from_model) if cfg.finetune_from_model else None


def _replace_with_newest_whole(last: Path) -> None:
    """Every rank may do this at once, as each writes the same file atomically."""
    numbered = filter(zipfile.is_zipfile, reversed(numbered_checkpoints(last.parent)))
    candidates = [next(numbered, None), *last.parent.glob("checkpoint[._]best*.pt")]
    whole = [path for path in candidates if path and zipfile.is_zipfile(path)]
    if not whole:
        raise InputError(
            f"{last} is cut off, and {last.parent} has no whole checkpoint to resume from. "
            "Delete it to start again."
        )
    newest = max(whole, key=lambda path: read_state(path)["optimizer_history"][-1]["num_updates"])
    logger.warning(f"{last} is cut off, so training resumes from {newest}")
    copy_file(newest, last, overwrite=True)
