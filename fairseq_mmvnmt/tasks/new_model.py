"""What happens around the building of a model that is about to be trained."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.images.patches import required_patches
from fairseq_mmvnmt.images.splits import NoImagesError
from fairseq_mmvnmt.images.tables import Rows, Table, blocks
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.description import TrainingFacts
from fairseq_mmvnmt.portable.loading import read_one_model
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
    fusion, mode = model.portable.network.image, model.portable.image_mode(task.conditions)
    if fusion is not None and not restored and mode in ("real", "shuffled"):
        fusion.meet(_TrainingImages(task, fusion.reads_patches))
    check_round_trip(model.portable)
    return model


class _TrainingImages:
    def __init__(self, task: Any, in_patches: bool) -> None:
        self._task, self._in_patches = task, in_patches

    @cached_property
    def _found(self) -> tuple[Table, Rows]:
        task, split = self._task, self._task.cfg.train_subset
        task.load_dataset(split)  # for its size; fairseq loads it again, with train1 and so on
        images = task.image_source.of_splits({split: len(task.datasets.pop(split))})
        table = required_patches(images.tables[0]) if self._in_patches else images.tables[0]
        return table, np.unique(images.rows[images.present])

    def count(self) -> int:
        return len(self._found[1])

    def blocks(self, some: int | None) -> Iterator[Tensor]:
        table, rows = self._found
        if some is not None:
            chance = np.random.default_rng(self._task.cfg.seed)
            rows = chance.choice(rows, some, replace=some > len(rows))
        rows, repeats = np.unique(rows, return_counts=True)
        for part, block in blocks(table, rows):
            yield torch.from_numpy(block.repeat(repeats[part], 0))


def _facts(
    architecture: str, task: Any, restored: SavedModel | None, origin: SavedModel | None
) -> TrainingFacts:
    earlier = restored or origin
    kept_mask = earlier.description.facts.trained_source_mask if earlier else NO_MASK
    kind, mode = None, "real"
    if fusion := find_architecture(architecture).image:
        if restored:
            kind, mode = (
                restored.description.feature_kind,
                restored.description.facts.trained_image_mode,
            )
        mode = task.conditions.image_mode or mode
        try:
            if kind is None and not (restored and mode == "none"):
                kind = task.image_source.feature_kind(fusion.reads_patches)
        except NoImagesError:
            if mode != "none":
                raise
    return TrainingFacts(
        languages=f"{task.cfg.source_lang}-{task.cfg.target_lang}",
        source_dictionary_hash=Vocabulary(task.source_dictionary.symbols).hash,
        target_dictionary_hash=Vocabulary(task.target_dictionary.symbols).hash,
        trained_source_mask=task.conditions.source_mask or kept_mask,
        image_width=kind.width if kind else None,
        image_patches=kind.patches if kind else 0,
        image_extractor=(kind and kind.extractor) or "",
        trained_image_mode=mode,
    )
