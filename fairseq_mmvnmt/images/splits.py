"""The images of a data folder's splits, from a store or a folder of `SPLIT.npy`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import FeatureKind
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    NpyTable,
    Rows,
    common_width,
    find_rows,
    name_sentence_rows,
    read_image_list,
)

OR_DO_WITHOUT = "To do without images, pass --image-mode none."


class NoImagesError(InputError):
    """There are no features for a split, as opposed to faulty ones."""


def image_list_path(data: Path, split: str) -> Path:
    return data / f"{split}.images"


def feature_kind(features: Path, in_patches: bool) -> FeatureKind:
    if _existing(features).is_file():
        return FeatureKind.of(ImageStore(features), in_patches)
    files = sorted(features.glob("train.npy")) or sorted(features.glob("*.npy"))
    if not files:
        raise NoImagesError(f"{features} holds no train.npy, valid.npy or test.npy.")
    return FeatureKind.of(NpyTable(files[0]), in_patches)


def split_images(features: Path, data: Path, counts: Mapping[str, int]) -> SentenceImages:
    """Those of the splits in `counts` (name: sentences), one split after another."""
    if _existing(features).is_dir():
        return npy_images({features / f"{split}.npy": count for split, count in counts.items()})
    if features.suffix == ".npy":
        raise InputError(f"{features} holds one split. Name its folder, with a SPLIT.npy for each.")
    store = ImageStore(features)
    rows = [_rows_in_store(store, data, split, count) for split, count in counts.items()]
    return SentenceImages.of([store], np.concatenate(rows))


def npy_images(counts: Mapping[Path, int]) -> SentenceImages:
    """From files with a row for each of so many sentences."""
    tables, names = [], []
    for path, count in counts.items():
        tables.append(NpyTable(_existing(path)))
        names += name_sentence_rows(tables[-1], path.stem, count)
    common_width(tables)
    first_row = {"": NO_IMAGE}
    return SentenceImages.of(tables, [first_row.setdefault(n, row) for row, n in enumerate(names)])


def _rows_in_store(store: ImageStore, data: Path, split: str, count: int) -> Rows:
    """By name if the data folder has a list, so that any extractor's store will do."""
    listed = image_list_path(data, split)
    if listed.exists():
        return find_rows(read_image_list(listed, split, count), store.rows, listed)
    if split not in store.splits:
        raise NoImagesError(
            f"Nothing says which images of {store.path} belong to {split}. List them in "
            f"{listed}, one line for each sentence. {OR_DO_WITHOUT}"
        )
    return store.rows_of(split, count)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise NoImagesError(
            f"There are no image features at {path}. Give them to `mmvnmt prepare`, or pass "
            f"--image-features. {OR_DO_WITHOUT}"
        )
    return path
