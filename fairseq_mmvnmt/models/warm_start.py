"""The paper's schedule: start a latent model from a trained one that lacks some of its parts."""

import logging
from pathlib import Path
from typing import Any

import torch

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.checkpoints import read_checkpoint
from fairseq_mmvnmt.models.translation_model import (
    ARCHITECTURES,
    TranslationModel,
    check_saved_config,
)

logger = logging.getLogger(__name__)

# The endings of the options that decide what a weight means.
_SHAPING = ("_dim", "_size", "_embeddings", "_norm", "_width", "posterior")
# Where a new part feeds an old one. At zero, the new part changes no score.
_LATENT_JUNCTION = "network.latent.to_decoder.weight"
_IMAGE_JUNCTIONS = {f"network.latent.{part}.inputs.image.weight" for part in ("prior", "posterior")}


def warm_start(model: TranslationModel, path: Path, task: Any) -> None:
    """Copy the checkpoint's weights, so that `model`'s prior gives exactly its scores."""
    cfg, trained = read_checkpoint(path)
    saved = cfg.model
    if (name := getattr(saved, "_name", None)) not in ARCHITECTURES:
        raise InputError(f"--warm-start needs a cgru, vnmt or mmvnmt; {path} is {name!r}.")
    check_saved_config(saved, task)
    weights = model.state_dict()
    if trained.keys() - weights.keys():
        raise InputError(f"{path} ({name}) has parts that this {model.cfg._name} lacks.")
    for option, value in saved.items():
        shapes_weights = option.endswith(_SHAPING)
        if shapes_weights and model.cfg[option] != value:
            raise InputError(
                f"{path} has --{option.replace('_', '-')} {value}, and this model "
                f"{model.cfg[option]}. They must be equal for --warm-start."
            )

    new = weights.keys() - trained.keys()
    junctions = new & {_LATENT_JUNCTION} or new & _IMAGE_JUNCTIONS
    zeros = {key: torch.zeros_like(weights[key]) for key in junctions}
    model.load_state_dict(weights | zeros | trained)
    logger.info(f"warm start: {len(trained)} of {len(weights)} tensors come from {path}")
