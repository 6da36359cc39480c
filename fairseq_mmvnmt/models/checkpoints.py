"""Reading fairseq checkpoints without running code from them."""

import argparse
import collections
import pickle
import re
import typing
from pathlib import Path
from typing import Any

import numpy as np
import omegaconf
import torch
from fairseq import checkpoint_utils
from fairseq.distributed.utils import _TensorPlaceholder
from fairseq.models import ARCH_MODEL_NAME_REGISTRY

from fairseq_mmvnmt.errors import InputError


def allow_checkpoint_types() -> None:
    """Let torch's `weights_only` loader accept the plain data that fairseq saves."""
    # NumPy's own pickles name these two, under `numpy.core` before NumPy 2.
    rebuilders: list[Any] = [np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    numbers = (np.bool_, np.int32, np.int64, np.float16, np.float32, np.float64)
    nodes = omegaconf.nodes
    allowed: list[Any] = [
        argparse.Namespace,
        # The meters.
        *(
            (rebuild, f"numpy.{core}.multiarray.{rebuild.__name__}")
            for rebuild in rebuilders
            for core in ("core", "_core")
        ),
        np.ndarray,
        np.dtype,
        *(type(np.dtype(number)) for number in numbers),
        # A distributed resume sends the loaded configuration to the other ranks.
        _TensorPlaceholder,
        omegaconf.DictConfig,
        omegaconf.ListConfig,
        omegaconf.base.ContainerMetadata,
        omegaconf.base.Metadata,
        *(nodes.AnyNode, nodes.BooleanNode, nodes.FloatNode, nodes.IntegerNode, nodes.StringNode),
        *(typing.Any, collections.defaultdict, dict, list, int),
    ]
    torch.serialization.add_safe_globals(allowed)


def read_checkpoint(path: Path) -> tuple[Any, dict[str, torch.Tensor]]:
    """A checkpoint's whole configuration, and its model's weights."""
    if not path.is_file():
        raise InputError(f"There is no checkpoint at {path}.")
    try:
        state = checkpoint_utils.load_checkpoint_to_cpu(str(path))
        return state["cfg"], state["model"]
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a fairseq checkpoint, or holds objects that could run code."
        ) from None
    except (RuntimeError, EOFError, KeyError, IndexError, OSError, TypeError) as error:
        raise InputError(f"{path} is not a whole fairseq checkpoint: {error!r}") from None


def disarm_stock_config(cfg: Any) -> None:
    """Make a saved configuration of one of fairseq's own models safe to build."""
    name = getattr(cfg, "_name", None) or cfg.arch
    if ARCH_MODEL_NAME_REGISTRY.get(name) not in ("lstm", "transformer"):
        raise InputError(
            f"A saved {name!r} model cannot be loaded here: of fairseq's own models, only lstm "
            "and transformer are known not to run code from their configuration."
        )
    cutoff = getattr(cfg, "adaptive_softmax_cutoff", None)
    if cutoff is not None and not re.fullmatch(r"[0-9, \[\]]*", str(cutoff)):
        raise InputError(
            f"The checkpoint's adaptive_softmax_cutoff must be a list of numbers, not {cutoff!r}."
        )
    # These name files of initial embeddings, which the saved weights replace anyway.
    for side in ("encoder", "decoder"):
        if getattr(cfg, f"{side}_embed_path", None):
            setattr(cfg, f"{side}_embed_path", None)
        if getattr(getattr(cfg, side, None), "embed_path", None):
            getattr(cfg, side).embed_path = None
