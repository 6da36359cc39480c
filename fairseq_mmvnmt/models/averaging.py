"""The mean of several checkpoints' weights, as a checkpoint."""

import io
import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.models.checkpoints import numbered_checkpoints, read_state
from fairseq_mmvnmt.models.config import FORMAT_VERSION, shaping_options

logger = logging.getLogger(__name__)

# Weights from unrelated runs mean different things, and their mean translates nothing.
_LEAST_COSINE = 0.2
_SAME = (
    "_name",
    "languages",
    "source_dictionary_hash",
    "target_dictionary_hash",
    "trained_image_mode",
    "trained_source_mask",
)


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
    state = read_state(paths[-1])
    last = state["model"]
    sums = {name: weight.double() for name, weight in last.items() if weight.is_floating_point()}
    identity, direction = _identity(state, paths[-1]), _matrices(last)
    for path in paths[:-1]:
        other = read_state(path)
        weights = other["model"]
        if _identity(other, path) != identity:
            raise InputError(f"{path} and {paths[-1]} are different models, or read other words.")
        if torch.cosine_similarity(direction, _matrices(weights), 0) < _LEAST_COSINE:
            raise InputError(
                f"{path} and {paths[-1]} have unrelated weights, so their mean would be useless. "
                "Use separate runs as an ensemble: --path A.pt:B.pt"
            )
        sums = {name: total + weights[name] for name, total in sums.items()}
    if not all(total.isfinite().all() for total in sums.values()):
        raise InputError("A checkpoint's weights hold NaN or infinity.")
    last.update({name: (total / len(paths)).to(last[name].dtype) for name, total in sums.items()})
    state["last_optimizer_state"] = None
    torch.save(state, saved := io.BytesIO())  # torch's own writer hides why a write failed
    output.write_bytes(saved.getbuffer())
    logger.info(f"averaged {', '.join(map(str, paths))}")


def _matrices(weights: dict[str, torch.Tensor]) -> torch.Tensor:
    """The sign of every weight, but not of embeddings: any run learns which words are frequent."""
    layers = [w for name, w in weights.items() if w.dim() == 2 and "embed" not in name]
    return torch.cat([layer.flatten().float().sign() for layer in layers])


def _identity(state: dict[str, Any], path: Path) -> object:
    model = (state.get("cfg") or {}).get("model") or state.get("args")
    if not isinstance(model, dict | Namespace):
        raise InputError(f"{path} is not a fairseq checkpoint: it has no configuration.")
    facts = model if isinstance(model, dict) else vars(model)
    check_version(facts.get("format_version", 1), FORMAT_VERSION, path)
    shapes = {name: weight.shape for name, weight in state["model"].items()}
    return [facts.get(key) for key in _SAME], shaping_options(facts), shapes
