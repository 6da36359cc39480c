"""Gives each split the images that the models need, whichever of the two fairseq makes first."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from fairseq.data import ConcatDataset

from fairseq_mmvnmt.data.masking import SourceMask
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.splits import NoImagesError
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.dataset import MultimodalDataset
from fairseq_mmvnmt.tasks.ordinary_models import ordinary_needs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demand:
    """What one model asks of the data. Ask late: fairseq loads the weights after building it."""

    model: Any
    in_training: bool

    def needs(self, with_posterior: bool) -> ImageNeeds | None:
        if not hasattr(self.model, "portable"):  # which a distributed wrapper passes on
            return ordinary_needs(self.model)
        conditions, with_posterior = self.model.conditions, with_posterior or self.in_training
        needs = self.model.portable.image_needs(conditions, with_posterior)
        return replace(needs, may_be_absent=True) if needs and self.in_training else needs

    @property
    def typed_mask(self) -> SourceMask | None:
        typed = isinstance(self.model, TranslationModel) and self.model.conditions.source_mask
        return self.model.portable.source_mask(self.model.conditions) if typed else None


class Serving:
    def __init__(self, cfg: MultimodalTranslationConfig) -> None:
        self._cfg = cfg
        self.demands: list[Demand] = []
        self._served: dict[str, tuple[MultimodalDataset, int]] = {}  # and to how many models

    @property
    def required(self) -> list[ImageNeeds]:
        """A posterior's images are not: only validation runs it, and that says if they lack."""
        return [needs for demand in self.demands if (needs := demand.needs(with_posterior=False))]

    def serve(self, dataset: MultimodalDataset, source: ImageSource) -> None:
        """Does nothing unless the split or a model is new."""
        if self._served.get(dataset.name) == (now := (dataset, len(self.demands))):
            return
        for demand in self.demands:
            trained_on = dataset.name == self._cfg.train_subset
            if (mask := demand.typed_mask) and (trained_on or not demand.in_training):
                sources = (dataset.src[i].tolist() for i in range(len(dataset)))
                mask.check_list_matches(sources, dataset.name)
        if needs := [one for demand in self.demands if (one := demand.needs(with_posterior=True))]:
            self._attach_images(dataset, source, needs)
        self._served[dataset.name] = now

    def _attach_images(
        self, dataset: MultimodalDataset, source: ImageSource, needs: list[ImageNeeds]
    ) -> None:
        try:
            images = self._images_of(dataset, replace(source, data=dataset.folder))
        except NoImagesError:
            if self.required:
                raise
            return
        dataset.images = images.served_to(needs, self._cfg.seed)
        logger.info(
            f"{dataset.name}: {images.present.sum():,} of {len(dataset):,} sentences have an "
            f"image (image mode: {', '.join(one.mode for one in needs)})"
        )

    def _images_of(self, dataset: MultimodalDataset, source: ImageSource) -> SentenceImages:
        """fairseq joins train, train1 and so on, and repeats the first of them."""
        parts = dataset.src.datasets if isinstance(dataset.src, ConcatDataset) else [dataset.src]
        images = source.of_splits({f"{dataset.name}{n or ''}": len(p) for n, p in enumerate(parts)})
        repeats = self._cfg.upsample_primary - 1 if parts[1:] else 0
        rows = np.concatenate([*[images.rows[: len(parts[0])]] * repeats, images.rows])
        return SentenceImages.of(images.tables, rows)
