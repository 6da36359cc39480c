"""Finding fairseq checkpoints, and reading them without running code from them."""

import argparse
import collections
import os
import pickle
import re
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import omegaconf
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.distributed.utils import _TensorPlaceholder

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.saved_config import refuse_interpolation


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


def require_safe_loading() -> None:
    if os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true"):
        raise InputError(
            "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD would let a checkpoint run code. Unset it: "
            "this plugin loads fairseq's checkpoints without it."
        )


def read_state(path: Path) -> dict[str, Any]:
    """A checkpoint as it was saved."""
    with _reading(path):
        state = torch.load(path, "cpu", weights_only=True)
        if not all(isinstance(weight, torch.Tensor) for weight in state["model"].values()):
            raise TypeError("its model is not made of tensors")
    return state


def read_as_fairseq(path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The same with fairseq's upgrades and overrides, and its configuration as an object."""
    with _reading(Path(path)):
        state = load_checkpoint_to_cpu(str(path), *args, **kwargs)
        refuse_interpolation(state["cfg"], path)
    return state | {"args": None}  # fairseq would make the configuration again from these


def read_checkpoint(path: Path) -> tuple[Any, dict[str, torch.Tensor]]:
    """A checkpoint's whole configuration, and its model's weights."""
    with _reading(path):
        state = read_as_fairseq(path)
        return state["cfg"], state["model"]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"There is no checkpoint at {path}.")
    require_safe_loading()
    allow_checkpoint_types()
    try:
        yield
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a fairseq checkpoint, or holds objects that could run code."
        ) from None
    except (
        RuntimeError,
        EOFError,
        LookupError,
        OSError,
        TypeError,
        AttributeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a whole fairseq checkpoint: {error!r}") from None


def numbered_checkpoints(folder: Path) -> list[Path]:
    """Those that fairseq-train saved after an epoch or an update, oldest first."""
    places = {
        path: (int(found[1]), float(found[2] or "inf"))
        for path in folder.iterdir()
        if (found := re.fullmatch(r"checkpoint_?([0-9]+)(?:_([0-9]+))?\.pt", path.name))
    }
    return sorted(places, key=places.__getitem__)
