"""Finding fairseq checkpoints, and reading them without fairseq or any code of theirs."""

import argparse
import collections
import os
import pickle
import re
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import omegaconf
import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.portable.migrations import migrated_weights

NETWORK = "network."  # what a checkpoint puts before the name of each weight


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: dict[str, Any]  # as it was saved, but for migrated weights
    description: Description | None  # None for a model that is not this plugin's

    @property
    def weights(self) -> dict[str, Tensor]:
        return {name.removeprefix(NETWORK): w for name, w in self.state["model"].items()}

    @property
    def updates(self) -> int:
        return self.state["optimizer_history"][-1]["num_updates"]

    @property
    def languages(self) -> tuple[str, str] | None:
        """None if nothing recorded them: fairseq saves only those that the user typed."""
        if self.description and self.description.facts.languages:
            source, _, target = self.description.facts.languages.partition("-")
            return source, target
        task = saved_options(self.state, "task")
        typed: Any = task.get("source_lang"), task.get("target_lang")
        return (
            typed if all(isinstance(x, str) and re.fullmatch(r"[\w-]+", x) for x in typed) else None
        )


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        state = torch.load(path, "cpu", weights_only=True)
        if not all(isinstance(weight, Tensor) for weight in state["model"].values()):
            raise TypeError("its model is not made of tensors")
        if not (config := saved_options(state, "model")):
            raise TypeError("it has no configuration")
        if "format_version" not in config:
            return Checkpoint(path, state, None)
        description = Description.from_config(config, path)
        return Checkpoint(path, state | {"model": migrated_weights(state["model"])}, description)


def saved_options(state: dict[str, Any], part: str) -> dict[str, Any]:
    """One part of a checkpoint's configuration as plain data, with nothing evaluated."""
    cfg: Any = state.get("cfg")
    if isinstance(cfg, omegaconf.DictConfig):
        cfg = omegaconf.OmegaConf.to_container(cfg, resolve=False)
    options = (cfg or {}).get(part) or state.get("args") or {}
    return vars(options) if isinstance(options, argparse.Namespace) else dict(options)


def checkpoint_types() -> list[Any]:
    """The plain data that fairseq saves, which torch's `weights_only` loader must accept."""
    # NumPy's own pickles name these two, under `numpy.core` before NumPy 2.
    rebuilders: list[Any] = [np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    numbers = (np.bool_, np.int32, np.int64, np.float16, np.float32, np.float64)
    nodes = omegaconf.nodes
    return [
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
        omegaconf.DictConfig,
        omegaconf.ListConfig,
        omegaconf.base.ContainerMetadata,
        omegaconf.base.Metadata,
        *(nodes.AnyNode, nodes.BooleanNode, nodes.FloatNode, nodes.IntegerNode, nodes.StringNode),
        *(typing.Any, collections.defaultdict, dict, list, int),
    ]


def require_safe_loading() -> None:
    if os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true"):
        raise InputError(
            "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD would let a checkpoint run code. Unset it: "
            "this plugin loads fairseq's checkpoints without it."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Goes around any loading of a checkpoint, ours or fairseq's."""
    if not path.is_file():
        folder = " It is a folder; fairseq's commands take only checkpoints." * path.is_dir()
        raise InputError(f"There is no checkpoint at {path}.{folder}")
    require_safe_loading()
    allowed = torch.serialization.get_safe_globals()  # which the block below would take away
    try:
        with torch.serialization.safe_globals([t for t in checkpoint_types() if t not in allowed]):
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


def numbered_checkpoints(folder: Path, suffix: str = "") -> list[Path]:
    """Those that fairseq-train saved after an epoch or an update, oldest first."""
    name = re.compile(rf"checkpoint_?([0-9]+)(?:_([0-9]+))?{re.escape(suffix)}\.pt")
    places = {
        path: (int(found[1]), float(found[2] or "inf"))
        for path in folder.iterdir()
        if (found := name.fullmatch(path.name))
    }
    return sorted(places, key=places.__getitem__)
