"""What happens around the building of a model that is about to be trained."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.images.splits import NoImagesError
from fairseq_mmvnmt.images.tables import blocks
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.description import TrainingFacts
from fairseq_mmvnmt.portable.loading import read_one_model
from fairseq_mmvnmt.portable.model import Model
from fairseq_mmvnmt.portable.round_trip import check_round_trip
from fairseq_mmvnmt.portable.warm_start import SavedModel, check_can_continue, warm_start
from fairseq_mmvnmt.tasks.resuming import checkpoint_to_restore
from fairseq_mmvnmt.text.vocabulary import Vocabulary


def build_for_training(
    cfg: Any, task: Any, build: Callable[[], TranslationModel]
) -> TranslationModel:
    """Also writes the training facts into `cfg`, which fairseq saves in every checkpoint."""
    restored = origin = None
    if path := checkpoint_to_restore(task.cfg):
        restored = read_one_model(path)
    elif task.cfg.warm_start:
        origin = read_one_model(task.cfg.warm_start)
    for name, value in asdict(_facts(cfg._name, task, restored, origin)).items():
        setattr(cfg, name, value)
    model = build()
    if restored:  # fairseq loads it later
        check_can_continue(model.portable, restored, whole=True)
    elif origin:
        warm_start(model.portable, origin)
    if not restored:
        _center_images(model.portable, task)
    check_round_trip(model.portable)
    return model


def _center_images(model: Model, task: Any) -> None:
    """On the training split's images, each once, unless a warm start has brought their mean."""
    fusion, split = model.network.image, task.cfg.train_subset
    if fusion is None or fusion.center is None or fusion.center.any():
        return
    if model.image_mode(task.conditions) in ("noise", "none"):
        return
    task.load_dataset(split)
    images = task.image_source.of_splits({split: len(task.datasets.pop(split))})
    rows = np.unique(images.rows[images.present])
    fusion.center_on(torch.from_numpy(block) for _, block in blocks(images.tables[0], rows))


def _facts(
    architecture: str, task: Any, restored: SavedModel | None, origin: SavedModel | None
) -> TrainingFacts:
    earlier = restored or origin
    kept_mask = earlier.description.facts.trained_source_mask if earlier else NO_MASK
    kind, mode = None, "real"
    if find_architecture(architecture).image:
        if restored:
            kind, mode = (
                restored.description.feature_kind,
                restored.description.facts.trained_image_mode,
            )
        mode = task.conditions.image_mode or mode
        try:
            if kind is None and not (restored and mode == "none"):
                kind = task.image_source.feature_kind()
        except NoImagesError:
            if mode != "none":
                raise
    return TrainingFacts(
        languages=f"{task.cfg.source_lang}-{task.cfg.target_lang}",
        source_dictionary_hash=Vocabulary(task.source_dictionary.symbols).hash,
        target_dictionary_hash=Vocabulary(task.target_dictionary.symbols).hash,
        trained_source_mask=task.conditions.source_mask or kept_mask,
        image_width=kind.width if kind else None,
        image_extractor=(kind and kind.extractor) or "",
        trained_image_mode=mode,
    )
