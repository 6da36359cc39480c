"""Two of fairseq's functions, wrapped while one of its commands runs with this `--user-dir`.

A task comes too late for both: `fairseq-validate` builds the task that a checkpoint names, and
`fairseq-train` overwrites `checkpoint_last.pt` and `checkpoint_best.pt` in place.
"""

from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from fairseq_mmvnmt.files import copy_file
from fairseq_mmvnmt.models.saved_config import disarm_model, disarm_task, read_as_fairseq

_fairseq_copy = PathManager.copy


def guard_commands() -> None:
    checkpoint_utils.load_checkpoint_to_cpu = _load
    PathManager.copy = staticmethod(_copy)


def _load(path: str, arg_overrides: dict[str, Any] | None = None, **kwargs: Any) -> dict[str, Any]:
    if PathManager.path_requires_pathmanager(path):
        path = PathManager.get_local_path(path)
    state = read_as_fairseq(path, arg_overrides, **kwargs)
    if arg_overrides is None:  # training resumes, and builds nothing that was saved
        return state
    disarm_model(state["cfg"].model)
    if "data" in arg_overrides:  # fairseq-validate, or --lm-path
        disarm_task(state["cfg"], arg_overrides)
    return state


def _copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
    if PathManager.path_requires_pathmanager(dst_path):
        return _fairseq_copy(src_path, dst_path, overwrite)
    copy_file(Path(src_path), Path(dst_path), overwrite)
    return True
