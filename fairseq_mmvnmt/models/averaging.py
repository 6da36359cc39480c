"""The mean of several checkpoints' weights, as a checkpoint."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.models.checkpoints import numbered_checkpoints, read_state
from fairseq_mmvnmt.models.config import FORMAT_VERSION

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
    state = read_state(paths[-1])
    last = state["model"]
    sums = {name: weight.double() for name, weight in last.items() if weight.is_floating_point()}
    identity, direction = _identity(state), _matrices(last)
    for path in paths[:-1]:
        other = read_state(path)
        weights = other["model"]
        if _identity(other) != identity:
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
    with output.open("wb") as file:
        torch.save(state, file)
    logger.info(f"averaged {', '.join(map(str, paths))}")


def _matrices(weights: dict[str, torch.Tensor]) -> torch.Tensor:
    """The sign of every weight, but not of embeddings: any run learns which words are frequent."""
    layers = [w for name, w in weights.items() if w.dim() == 2 and "embed" not in name]
    return torch.cat([layer.flatten().float().sign() for layer in layers])


def _identity(state: dict) -> object:
    model = (state.get("cfg") or {}).get("model") or state.get("args")
    facts = model if isinstance(model, dict) else vars(model)
    check_version(facts.get("format_version", 1), FORMAT_VERSION, "A checkpoint")
    same = "_name", "languages", "source_dictionary_hash", "target_dictionary_hash"
    return [facts.get(key) for key in same], {k: w.shape for k, w in state["model"].items()}
