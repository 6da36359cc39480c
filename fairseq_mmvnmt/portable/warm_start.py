"""The paper's schedule: start a model from a trained one that lacks some of its parts."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.portable.model import Model

logger = logging.getLogger(__name__)


class SavedModel(NamedTuple):
    origin: object  # for messages
    description: Description
    weights: Mapping[str, Tensor]


def check_can_continue(model: Model, saved: SavedModel, whole: bool) -> None:
    """Refuse weights that `model` would misread or, with `whole`, that leave some out."""
    own, name = model.network.state_dict(), model.description.architecture
    saved.description.check_reads(
        model.description.facts.languages, model.source, model.target, "the data folder"
    )
    model.description.check_weights_mean_the_same(saved.description, saved.origin)
    theirs = f"{saved.origin} ({saved.description.architecture})"
    if any(key not in own or own[key].shape != w.shape for key, w in saved.weights.items()):
        raise InputError(f"{theirs} has parts that this {name} lacks.")
    if whole and own.keys() - saved.weights.keys():
        raise InputError(f"{theirs} lacks parts of this {name}. Start from it with --warm-start.")


def warm_start(model: Model, saved: SavedModel) -> None:
    """Copy the weights, so that a latent `model`'s prior gives exactly the saved one's scores."""
    check_can_continue(model, saved, whole=False)
    own = model.network.state_dict()
    model.network.load_state_dict(own | dict(saved.weights))
    model.network.start_without_effect(own.keys() - saved.weights.keys())
    logger.info(f"warm start: {len(saved.weights)} of {len(own)} tensors come from {saved.origin}")
