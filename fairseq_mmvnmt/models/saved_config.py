"""What a checkpoint's configuration may make fairseq do.

fairseq builds whichever model, task and criterion a checkpoint names, and many of those pass
saved strings to `eval` or open saved paths. So only the ones read for this may be built.
"""

import re
from argparse import Namespace
from collections.abc import Collection, Iterator
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY
from omegaconf import Node

from fairseq_mmvnmt.errors import InputError

_STOCK_MODELS = "lstm", "transformer", "lstm_lm", "transformer_lm"
_TASKS = "multimodal_translation", "translation", "language_modeling"
_CRITERIA = "elbo", "cross_entropy", "label_smoothed_cross_entropy", "adaptive_loss"

_EVALUATED = ("_cutoff", "character_filters", "decoder_attention", "xformers_att_config")
_LITERAL = re.compile(r"[0-9, ()\[\]]*|True|False|None")
_TASK_FILES = "image_features", "image_list", "source_mask", "eval_meteor"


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


def refuse_interpolation(cfg: Any, path: object) -> None:
    """`${oc.env:NAME}` reads the environment, and `${name}` brings in a part that no check saw.

    fairseq saves its configuration resolved, but for plain references left in a namespace.
    """
    for parent, key, value in _entries(cfg):
        if isinstance(value, str) and "${" in value:
            inert = isinstance(parent, dict) and type(parent[key]) is str
            if not (inert and re.fullmatch(r"\$\{[\w.]+\}", value)):
                raise InputError(f"{path}: {key} is an expression, not a value: {value[:60]!r}")


def disarm_stock_model(cfg: Any) -> None:
    """Make a saved configuration of one of fairseq's own models safe to build."""
    name = getattr(cfg, "_name", None) or cfg.arch
    _require_known("model", ARCH_MODEL_NAME_REGISTRY.get(name, name), _STOCK_MODELS)
    for parent, key, value in _entries(cfg):
        if str(key).endswith(_EVALUATED) and not _LITERAL.fullmatch(str(value)):
            raise InputError(f"The checkpoint's {key} must be made of numbers, not {value!r}.")
        if str(key).endswith("embed_path"):  # initial embeddings, which the weights replace
            parent[key] = None


def disarm_task(cfg: Any, typed: Collection[str]) -> None:
    """For a command that builds the saved task and criterion. `typed` options are the user's."""
    for part, known in (("task", _TASKS), ("criterion", _CRITERIA)):
        for key in ("_name", part):  # fairseq goes by either
            if (name := getattr(cfg[part], key, None)) is not None:
                _require_known(part, name, known)
    for option in _TASK_FILES:
        if option not in typed and getattr(cfg.task, option, None):
            setattr(cfg.task, option, None)


def _require_known(part: str, name: object, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(
            f"A saved {name!r} {part} cannot be loaded here. Only these are known not to run "
            f"code from their configuration: {', '.join(known)}."
        )
