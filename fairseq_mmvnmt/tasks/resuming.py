"""Which checkpoint a training run starts from."""

import logging
import zipfile
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import copy_file
from fairseq_mmvnmt.portable.checkpoints import numbered_checkpoints, read_checkpoint
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig

logger = logging.getLogger(__name__)

_LAST = "checkpoint_last.pt"


def checkpoint_to_restore(cfg: MultimodalTranslationConfig) -> Path | None:
    """The checkpoint that fairseq is about to load over the new model, if any."""
    if cfg.warm_start and (cfg.finetune_from_model or cfg.continue_once):
        raise InputError(
            "Pass only one of --warm-start, --finetune-from-model and --continue-once."
        )
    suffix = cfg.checkpoint_suffix
    if cfg.restore_file != _LAST:
        named = Path(cfg.restore_file.replace(".pt", f"{suffix}.pt"))
        return named if named.is_file() else None
    if (last := Path(cfg.save_dir, f"checkpoint_last{suffix}.pt")).is_file():
        if not zipfile.is_zipfile(last):  # a zip file's index is at its end
            _replace_with_newest_whole(last, suffix)
        return last
    first_launch = cfg.continue_once or cfg.finetune_from_model
    return Path(first_launch) if first_launch else None


def _replace_with_newest_whole(last: Path, suffix: str) -> None:
    """Every rank may do this at once, as each writes the same file atomically."""
    numbered = filter(zipfile.is_zipfile, reversed(numbered_checkpoints(last.parent, suffix)))
    best = f"checkpoint_best{suffix}.pt", f"checkpoint.best_*[0-9]{suffix}.pt"
    candidates = [next(numbered, None), *(p for name in best for p in last.parent.glob(name))]
    whole = [path for path in candidates if path and zipfile.is_zipfile(path)]
    if not whole:
        raise InputError(
            f"{last} is cut off, and {last.parent} has no whole checkpoint to resume from. "
            "Delete it to start again."
        )
    newest = max(whole, key=lambda path: read_checkpoint(path).updates)
    logger.warning(f"{last} is cut off, so training resumes from {newest}")
    copy_file(newest, last, overwrite=True)
