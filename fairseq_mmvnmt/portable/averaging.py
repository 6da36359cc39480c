"""The mean of several checkpoints' weights, as a checkpoint."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.checkpoints import (
    Checkpoint,
    numbered_checkpoints,
    read_checkpoint,
    saved_options,
)
from fairseq_mmvnmt.portable.model import check_finite

logger = logging.getLogger(__name__)

# Weights from unrelated runs mean different things, and their mean translates nothing.
_LEAST_COSINE = 0.2


def newest_checkpoints(folder: Path, count: int) -> list[Path]:
    found = numbered_checkpoints(folder)
    if len(found) < count:
        raise InputError(
            f"{folder} has {len(found)} numbered checkpoints, not {count}. fairseq-train keeps "
            "them unless it has --no-epoch-checkpoints."
        )
    return found[-count:]


def average(paths: Sequence[Path], output: Path) -> None:
    """All but the weights comes from the last checkpoint."""
    newest = read_checkpoint(paths[-1])
    state, last = newest.state, newest.state["model"]
    sums = {name: weight.double() for name, weight in last.items() if weight.is_floating_point()}
    direction = _matrices(last)
    for path in paths[:-1]:
        other = read_checkpoint(path)
        weights = other.state["model"]
        if _identity(other) != _identity(newest):
            raise InputError(f"{path} and {paths[-1]} are different models, or read other words.")
        if newest.description and other.description:
            newest.description.check_weights_mean_the_same(other.description, path)
        if torch.cosine_similarity(direction, _matrices(weights), 0) < _LEAST_COSINE:
            raise InputError(
                f"{path} and {paths[-1]} have unrelated weights, so their mean would be useless. "
                "Use separate runs as an ensemble: --path A.pt:B.pt"
            )
        sums = {name: total + weights[name] for name, total in sums.items()}
    check_finite(list(sums.values()), "The mean")
    last.update({name: (total / len(paths)).to(last[name].dtype) for name, total in sums.items()})
    state["last_optimizer_state"] = None
    if newest.description:  # its weights have been migrated
        state["cfg"]["model"] = newest.description.to_config()
    torch.save(state, saved := io.BytesIO())  # torch's own writer hides why a write failed
    output.write_bytes(saved.getbuffer())
    logger.info(f"averaged {', '.join(map(str, paths))}")


def _matrices(weights: dict[str, torch.Tensor]) -> torch.Tensor:
    """The sign of every weight, but not of embeddings: any run learns which words are frequent."""
    layers = [w for name, w in weights.items() if w.dim() == 2 and "embed" not in name]
    return torch.cat([layer.flatten().float().sign() for layer in layers])


def _identity(checkpoint: Checkpoint) -> object:
    name = saved_options(checkpoint.state, "model").get("_name")
    facts = checkpoint.description and checkpoint.description.facts
    return name, facts, {key: weight.shape for key, weight in checkpoint.weights.items()}
