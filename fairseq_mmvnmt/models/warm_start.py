"""The paper's schedule: start a latent model from a trained one that lacks some of its parts."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.checkpoints import read_checkpoint
from fairseq_mmvnmt.models.config import shaping_options
from fairseq_mmvnmt.models.translation_model import (
    ARCHITECTURES,
    TranslationModel,
    check_saved_config,
)

logger = logging.getLogger(__name__)

# Where a new part feeds an old one. At zero, the new part changes no score.
_LATENT_JUNCTION = "network.latent.to_decoder.weight"
_IMAGE_JUNCTIONS = {f"network.latent.{part}.inputs.image.weight" for part in ("prior", "posterior")}
_IMAGE_WORD = "network.image.linear.weight"


class Origin(NamedTuple):
    path: Path
    cfg: Any  # the model's
    weights: dict[str, torch.Tensor]

    @staticmethod
    def read(path: Path) -> "Origin":
        cfg, weights = read_checkpoint(path)
        return Origin(path, cfg.model, weights)


def check_same_shape(saved: Any, cfg: Any, path: Path) -> None:
    """Some of these options change no tensor's shape, so loading alone would not notice."""
    for option, value in shaping_options(saved).items():
        if getattr(cfg, option, value) != value:
            raise InputError(
                f"{path} has --{option.replace('_', '-')} {value}, and this model {cfg[option]}. "
                "They must be equal for training to go on from it."
            )


def warm_start(model: TranslationModel, origin: Origin, task: Any) -> None:
    """Copy the checkpoint's weights, so that a latent `model`'s prior gives exactly its scores."""
    path, saved, trained = origin
    if (name := getattr(saved, "_name", None)) not in ARCHITECTURES:
        raise InputError(f"--warm-start needs a cgru, vnmt or mmvnmt; {path} is {name!r}.")
    check_saved_config(saved, task)
    weights = model.state_dict()
    moves_image = name == "cgru_image" != model.cfg._name
    if trained.keys() - weights.keys() or moves_image:
        raise InputError(f"{path} ({name}) has parts that this {model.cfg._name} lacks.")
    check_same_shape(saved, model.cfg, path)

    new = weights.keys() - trained.keys()
    junctions = new & {_LATENT_JUNCTION} or new & _IMAGE_JUNCTIONS or new & {_IMAGE_WORD}
    zeros = {key: torch.zeros_like(weights[key]) for key in junctions}
    model.load_state_dict(weights | zeros | trained)
    logger.info(f"warm start: {len(trained)} of {len(weights)} tensors come from {path}")
