"""What a checkpoint's configuration may make fairseq do.

fairseq builds whichever model, task and criterion a checkpoint names, and many of those pass
saved strings to `eval` or open saved paths. So only those may be built that were read for this,
or that come from the user's own `--user-dir`.
"""

import re
from argparse import Namespace
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.models import ARCH_MODEL_NAME_REGISTRY, MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from omegaconf import Node

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.checkpoints import reading

_READ_FOR_THIS = {
    "model": (MODEL_REGISTRY, ("lstm", "transformer", "lstm_lm", "transformer_lm")),
    "task": (TASK_REGISTRY, ("translation", "language_modeling")),
    "criterion": (
        CRITERION_REGISTRY,
        ("cross_entropy", "label_smoothed_cross_entropy", "adaptive_loss"),
    ),
}

_EVALUATED = ("_cutoff", "character_filters", "decoder_attention", "xformers_att_config")
_LITERAL = re.compile(r"[0-9, ()\[\]]*|True|False|None")
_TASK_FILES = "image_features", "image_list", "source_mask", "eval_meteor"


def read_as_fairseq(path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """A checkpoint with fairseq's upgrades and overrides, and its configuration as an object."""
    with reading(Path(path)):
        state = load_checkpoint_to_cpu(str(path), *args, **kwargs)
        _refuse_interpolation(state["cfg"], path)
    return state | {"args": None}  # fairseq would make the configuration again from these


def _entries(node: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each parent, key and value below `node`, with interpolations as they are written."""
    if isinstance(node, Namespace):
        node = vars(node)
    children = node._value() if isinstance(node, Node) else node
    if isinstance(children, dict | list | tuple):
        for key in list(children) if isinstance(children, dict) else range(len(children)):
            child = children[key]
            value = child._value() if isinstance(child, Node) else child
            yield node, key, value
            yield from _entries(child if isinstance(value, dict | list) else value)


def _refuse_interpolation(cfg: Any, path: object) -> None:
    """`${oc.env:NAME}` reads the environment, and `${name}` brings in a part that no check saw.

    fairseq saves its configuration resolved, but for plain references left in a namespace.
    """
    for parent, key, value in _entries(cfg):
        if isinstance(value, str) and "${" in value:
            inert = isinstance(parent, dict) and type(parent[key]) is str
            if not (inert and re.fullmatch(r"\$\{[\w.]+\}", value)):
                raise InputError(f"{path}: {key} is an expression, not a value: {value[:60]!r}")


def require_loadable(cfg: Any) -> None:
    """Refuse a model that a checkpoint is not allowed to name."""
    name = getattr(cfg, "_name", None) or cfg.arch
    _require_known("model", ARCH_MODEL_NAME_REGISTRY.get(name, name))


def disarm_model(cfg: Any) -> None:
    """Make a saved configuration safe to build."""
    require_loadable(cfg)
    for parent, key, value in _entries(cfg):
        if str(key).endswith(_EVALUATED) and not _LITERAL.fullmatch(str(value)):
            raise InputError(f"The checkpoint's {key} must be made of numbers, not {value!r}.")
        if str(key).endswith("embed_path"):  # initial embeddings, which the weights replace
            parent[key] = None


def disarm_task(cfg: Any, typed: Collection[str]) -> None:
    """For a command that builds the saved task and criterion. `typed` options are the user's."""
    for part in ("task", "criterion"):
        for key in ("_name", part):  # fairseq goes by either
            if (name := getattr(cfg[part], key, None)) is not None:
                _require_known(part, name)
    for option in _TASK_FILES:
        if option not in typed and getattr(cfg.task, option, None):
            setattr(cfg.task, option, None)


def _require_known(part: str, name: object) -> None:
    registry, known = _READ_FOR_THIS[part]
    if name not in registry:
        raise InputError(
            f"There is no {part} named {name!r}. If it is a user's own, pass the folder that "
            "registers it as --user-dir."
        )
    if registry[name].__module__.startswith("fairseq.") and name not in known:
        raise InputError(
            f"A saved {name!r} {part} cannot be loaded here. Of fairseq's own, only these are "
            f"known not to run code from their configuration: {', '.join(known)}."
        )
