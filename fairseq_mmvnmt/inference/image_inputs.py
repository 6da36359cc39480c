"""What a caller gives as images, as features that the loaded models can take."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.extractor_names import full_name, weights_mark
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import NO_IMAGE, ArrayTable, Vectors, find_rows
from fairseq_mmvnmt.models.translation_model import TranslationModel

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.extractor import Extractor

logger = logging.getLogger(__name__)

Image = str | os.PathLike[str] | ArrayLike | None


class ImageReader:
    """A text is the name of a row in `store` if there is one, and else a photograph's path."""

    def __init__(
        self,
        models: Sequence[TranslationModel],
        store: Path | None,
        extractor: str | None,
        weights: Path | None,
    ) -> None:
        self._models = [
            model for model in models if model.network.image and model.image_mode != "none"
        ]
        self._store = None if store is None else ImageStore(store)
        self._asked_for, self._weights = extractor, weights

    def __call__(
        self, images: Sequence[Image], needed: bool, blank: NDArray[np.bool_]
    ) -> SentenceImages | None:
        """Images that are not `needed` are not read. A `blank` sentence needs none."""
        if not (self._models and needed) and any(image is not None for image in images):
            logger.warning("this model translates without images, so those given are not read")
        if not self._models:
            return None
        if not needed or all(image is None for image in images):
            nothing = ArrayTable(np.zeros((1, self._models[0].cfg.image_width)), "no image")
            found = SentenceImages([nothing], np.full(len(images), NO_IMAGE))
        elif self._store is not None and any(isinstance(image, str) for image in images):
            if not all(isinstance(image, str | None) for image in images):
                raise InputError("Names in a store cannot be mixed with paths or vectors.")
            names = [str(image or "") for image in images]
            found = SentenceImages([self._store], find_rows(names, self._store.rows, "the list"))
        else:
            found = self._from_photos_and_vectors(images)
        for model in self._models:
            model.check_features(found.tables[0])
            if model.translates_with_images:
                model.check_missing_images(found.rows[~blank])
        if needed and (missing := (found.rows[~blank] == NO_IMAGE).sum()):
            logger.info(f"{missing:,} of {len(images):,} sentences have no image")
        return found

    def _from_photos_and_vectors(self, images: Sequence[Image]) -> SentenceImages:
        given: list[Any] = [Path(i) if isinstance(i, str | os.PathLike) else i for i in images]
        photos = list(dict.fromkeys(image for image in given if isinstance(image, Path)))
        row_of: dict[object, int] = {key: row for row, key in enumerate([None, *photos], NO_IMAGE)}
        vectors, rows = self._extract(photos), []
        for image in given:
            if not (image is None or isinstance(image, Path)):
                vector = np.asarray(image)
                if vector.dtype.kind not in "fiu":
                    raise InputError(f"An image is a path, a vector or None, not {image!r:.60}.")
                image = vector.shape, vector.astype(np.float32).tobytes()
                if row_of.setdefault(image, len(vectors)) == len(vectors):
                    vectors.append(vector.astype(np.float32))
            rows.append(row_of[image])
        if len(shapes := {vector.shape for vector in vectors}) > 1 or vectors[0].ndim != 1:
            raise InputError(f"Each image must be one vector of one width, not of shapes {shapes}.")
        return SentenceImages([ArrayTable(np.stack(vectors), "The input")], np.array(rows))

    def _extract(self, photos: list[Path]) -> list[Vectors]:
        for photo in photos:
            if not photo.is_file():
                raise InputError(f"There is no photograph at {photo}.")
        vectors: list[Vectors] = []
        while len(vectors) < len(photos):
            batch = photos[len(vectors) : len(vectors) + self._extractor.batch_size]
            for result in self._extractor(batch):
                if isinstance(result, InputError):
                    raise result
                vectors.append(result)
        return vectors

    @cached_property
    def _extractor(self) -> "Extractor":
        """The one that the checkpoints were trained with."""
        trained = sorted({model.cfg.image_extractor for model in self._models} - {""})
        if not trained and not self._asked_for:
            raise InputError(
                "The checkpoint does not record what made its features, so it cannot take a "
                "photograph. Name that network with --extractor; Multi30k's is resnet50."
            )
        network = full_name(self._asked_for or trained[0].partition("@")[0])
        name = network + weights_mark(self._weights)
        if other := [known for known in trained if known != name]:
            hint = " Pass its weights with --extractor-weights." if "@" in other[0] else ""
            raise InputError(f"The model takes features from {other[0]!r}, not {name!r}.{hint}")

        from fairseq_mmvnmt.images.extractor import Extractor

        return Extractor(network, self._weights, str(next(self._models[0].parameters()).device))
