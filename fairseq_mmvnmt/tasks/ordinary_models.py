"""A fairseq model that is not made of this plugin's parts, and its images if it asks for them."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from omegaconf import DictConfig, open_dict

from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import FeatureKind, ImageNeeds
from fairseq_mmvnmt.models.saved_config import require_loadable
from fairseq_mmvnmt.portable.batches import images_in_mode
from fairseq_mmvnmt.portable.checkpoints import read_checkpoint, saved_options
from fairseq_mmvnmt.tasks.resuming import checkpoint_to_restore

_FACTS = "trained_image_width", "trained_image_extractor", "trained_image_mode"


def asks_for_images(model: Any) -> bool:
    return getattr(model, "takes_images", False)


def build_ordinary(cfg: Any, task: Any, from_checkpoint: bool, build: Callable[[], Any]) -> Any:
    """One that takes images gets `trained_images`, which training also writes into `cfg`."""
    for option, given in (
        ("--source-mask", task.cfg.source_mask not in (None, NO_MASK)),
        ("--warm-start", task.cfg.warm_start and not from_checkpoint),
        ("--both-directions", task.cfg.both_directions),
    ):
        if given:
            raise InputError(f"{option} needs one of this plugin's architectures.")
    width, extractor, mode = (getattr(cfg, name, None) for name in _FACTS)
    if not from_checkpoint:
        require_loadable(cfg)
        restored = checkpoint_to_restore(task.cfg)
        saved = saved_options(read_checkpoint(restored).state, "model") if restored else {}
        width, extractor, mode = map(saved.get, _FACTS)
    if width:
        task.image_width = width
    if not asks_for_images(model := build()):
        return model
    kind = FeatureKind(width, extractor) if width else task.image_source.feature_kind()
    model.trained_images = ImageNeeds(kind, task.conditions.image_mode or mode or "real", True)
    if not from_checkpoint:
        _check_encoder(model)
        with open_dict(cfg) if isinstance(cfg, DictConfig) else nullcontext():
            for name, value in zip(
                _FACTS, (kind.width, kind.extractor, model.trained_images.mode), strict=True
            ):
                setattr(cfg, name, value)
    return model


def ordinary_needs(model: Any) -> ImageNeeds | None:
    return (
        model.trained_images
        if asks_for_images(model) and model.trained_images.mode != "none"
        else None
    )


def as_given_to(model: Any, sample: dict[str, Any], seed: int, update: int = 0) -> dict[str, Any]:
    """With `Images` in `net_input`, for a model that asks."""
    if not asks_for_images(model):
        return sample
    inputs, needs = sample["net_input"], model.trained_images
    images = images_in_mode(
        needs.mode, inputs.get("images"), inputs["src_tokens"], needs.kind.shape, seed, update
    )
    return sample | {"net_input": inputs | {"images": images}}


def _check_encoder(model: Any) -> None:
    """fairseq's search calls the encoder, and never the model's own `forward`."""
    try:
        inspect.signature(model.encoder.forward).bind_partial(images=None)
    except TypeError:
        raise InputError(
            f"{type(model).__name__} could not translate: its encoder's forward must take the "
            "keyword `images`, as search passes them to that alone."
        ) from None
