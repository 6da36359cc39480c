"""Finds each sentence's image: in a store, in `.npy` files, in photographs or in memory."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.extractor_names import full_name, weights_mark
from fairseq_mmvnmt.images.needs import FeatureKind, ImageNeeds
from fairseq_mmvnmt.images.photo_table import PhotoTable
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.splits import feature_kind, image_list_path, npy_images, split_images
from fairseq_mmvnmt.images.store import STORE_NAME, ImageStore
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    ArrayTable,
    Table,
    find_rows,
    read_finite,
    read_image_list,
    without_id,
)

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.extractor import Extractor

UNREAD = "this model translates without images, so those given are not read"

# A path or a name in a store; a photograph as bytes, a PIL image or pixels; a vector; or None.
Image = Any
Needs = Sequence[ImageNeeds]  # they say which extractor photographs must go through


@dataclass(frozen=True)
class ImageSource:
    """Its fields are the image options that all commands share."""

    features: Path | None = None  # a store, a .npy with a row a sentence, or a folder of SPLIT.npy
    root: Path | None = None  # of photographs
    listed: Path | None = None  # a name for each sentence, or an empty line
    image: str | None = None  # the name for every sentence
    data: Path | None = None  # a data folder, whose own store is the last resort
    extractor: str | None = None
    extractor_weights: Path | None = None
    device: str = "cpu"
    _opened: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def feature_kind(self, in_patches: bool = False) -> FeatureKind:
        return feature_kind(self._features_of_splits(), in_patches)

    def of_splits(self, counts: Mapping[str, int], needs: Needs = ()) -> SentenceImages:
        """For the data folder's splits in `counts` (name: sentences), one after another."""
        assert self.data is not None
        if self.root is None or self.features:
            return split_images(self._features_of_splits(), self.data, counts)
        lists = (read_image_list(image_list_path(self.data, s), s, n) for s, n in counts.items())
        return self.of_names([name for names in lists for name in names], self.data, needs)

    @property
    def names_images(self) -> bool:
        """Whether the options give the sentences of an input any."""
        return bool(self.listed or self.image or self.features)

    def names(self, count: int, text: Path | None) -> list[str] | None:
        """Each sentence's image, if the options name them, and empty where there is none."""
        if self.listed:
            return read_image_list(self.listed, str(text or "The input"), count)
        return [self.image] * count if self.image else None

    def of_input(self, count: int, text: Path | None, needs: Needs) -> SentenceImages:
        """For the `count` sentences of a command's input, which is the file `text` if any."""
        names = self.names(count, text)
        if self.features and (self.features.is_dir() or self.features.suffix == ".npy"):
            if self.image:
                raise InputError(f"{self.features} has a row for each sentence, so drop --image.")
            images = npy_images({self._npy_file(self.features, text): count})
            unnamed = [not name for name in names] if names else False
            return replace(images, rows=np.where(unnamed, NO_IMAGE, images.rows))
        if names is None and self.root:
            raise InputError("--root needs the photographs' names: pass --images or --image.")
        if names is None and self.features:
            raise InputError("--image-features needs the images' names: pass --images or --image.")
        return self.of_names(names or [""] * count, self.listed or Path("--image"), needs)

    def fingerprints(self, count: int, text: Path | None) -> list[str]:
        """For each sentence of `of_input`, a hash of its image, made with no extractor."""
        images, hashes = self.of_input(count, text, ()), {NO_IMAGE: ""}
        for table in images.tables:  # there is one at most
            for row in np.unique(images.rows[images.present]).tolist():
                if isinstance(table, PhotoTable):
                    hashes[row] = f"{table.fingerprint(row)} {self.extractor}"
                else:
                    hashes[row] = hashlib.sha1(read_finite(table, np.array([row])).data).hexdigest()
        return [hashes[row] for row in images.rows.tolist()]

    @staticmethod
    def _npy_file(features: Path, text: Path | None) -> Path:
        """In a folder, test.en has its rows in test.npy, and test.2017.en in test.2017.npy."""
        if not features.is_dir():
            return features
        if text is None:
            raise InputError(f"Name the file in {features} that has a row for each sentence.")
        parts = text.name.split(".")
        names = [".".join([*parts[:length], "npy"]) for length in range(len(parts), 0, -1)]
        return next(filter(Path.exists, map(features.joinpath, names)), features / names[-1])

    def of_names(self, names: Sequence[str], listed: Path, needs: Needs) -> SentenceImages:
        """`names` are the lines of the list `listed`, and empty where there is no image."""
        if self.features:
            return self._from_store(self.features, names, listed)
        photos = self.photographs(names, listed)
        own_store = self.data and self.data / STORE_NAME
        if own_store and own_store.is_file() and any(names) and not (self.root or self.image):
            beside_the_list = any(photo and photo.is_file() for photo in photos)
            if not beside_the_list:
                return self._from_store(own_store, names, listed)
        return self.of_objects(photos, needs)

    def photographs(self, names: Sequence[str], listed: Path) -> list[Path | None]:
        root = self.root or listed.parent
        return [root / without_id(name) if name else None for name in names]

    def of_objects(self, images: Sequence[Image], needs: Needs) -> SentenceImages:
        """With `features`, a `str` is a name in that store. Otherwise it is a path."""
        tables: list[Table] = []
        rows = np.full(len(images), NO_IMAGE)
        given = {place: image for place, image in enumerate(images) if image is not None}
        if self.features and (named := [p for p, image in given.items() if isinstance(image, str)]):
            found = self._from_store(self.features, [given.pop(p) for p in named], "the list")
            tables, rows[named] = [*found.tables], found.rows
        items = {place: _identified(image) for place, image in given.items()}
        for vectors in (True, False):
            distinct = {key: item for key, item in items.values() if _is_vector(item) == vectors}
            if not distinct:
                continue
            first = sum(table.shape[0] for table in tables)
            row_of = {key: row for row, key in enumerate(distinct, first)}
            for place, (key, _) in items.items():
                rows[place] = row_of.get(key, rows[place])
            kept = list(distinct.values())
            extractor = partial(self._extractor, needs)
            patches = max((one.kind.patches for one in needs), default=0)
            tables.append(_stacked(kept) if vectors else PhotoTable(kept, extractor, patches))
        return SentenceImages.of(tables, rows)

    def _features_of_splits(self) -> Path:
        assert self.data is not None
        return self.features or self.data / STORE_NAME

    def _from_store(self, path: Path, names: Sequence[str], origin: object) -> SentenceImages:
        if path not in self._opened:
            self._opened[path] = ImageStore(path)
        store = self._opened[path]
        return SentenceImages.of([store], find_rows(names, store.rows, origin))

    def _extractor(self, needs: Needs) -> "Extractor":
        names = {one.kind.extractor for one in needs if one.kind.extractor}
        if self.extractor:
            names.add(full_name(self.extractor) + weights_mark(self.extractor_weights))
        if not names:
            raise InputError(
                "The model does not record what made its features, so it cannot take a "
                "photograph. Name that network with --extractor; Multi30k's is resnet50."
            )
        if len(names) > 1:
            raise InputError(
                f"A photograph cannot go through both {' and '.join(map(repr, sorted(names)))}. "
                "An ensemble's members, and --extractor, must agree on one."
            )
        if (name := names.pop()) not in self._opened:
            from fairseq_mmvnmt.images.extractor import Extractor

            self._opened[name] = Extractor.recorded(name, self.extractor_weights, self.device)
        return self._opened[name]


def _identified(image: Image) -> tuple[object, Any]:
    """A key that is equal for the same image, and the image as a path, bytes or an array."""
    if isinstance(image, str | os.PathLike):
        if not (path := Path(image)).is_file():
            raise InputError(f"There is no photograph at {path}.")
        return path, path
    if isinstance(image, bytes | bytearray):
        return bytes(image), bytes(image)
    if hasattr(image, "getexif"):  # PIL's, which only an extra installs
        return id(image), image
    array = np.asarray(image.detach().cpu() if hasattr(image, "detach") else image)
    if array.dtype.kind not in "fiu" or array.ndim == 0:
        raise InputError(
            "An image is a path, bytes, a PIL image, an array of pixels, a vector or None, "
            f"not {image!r:.60}."
        )
    return (array.dtype, array.tobytes()) if array.ndim == 1 else id(image), array


def _is_vector(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.ndim == 1


def _stacked(vectors: list[Any]) -> Table:
    if len(widths := sorted({len(vector) for vector in vectors})) > 1:
        raise InputError(f"Image vectors must all have one width, not {widths}.")
    return ArrayTable(np.stack(vectors), "The input")
