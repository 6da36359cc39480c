"""Which image belongs to each sentence of a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    NpyTable,
    Rows,
    Table,
    common_width,
    find_rows,
    name_sentence_rows,
    read_finite,
    read_image_list,
)

OR_DO_WITHOUT = "To do without images, pass --image-mode none."


class NoImagesError(InputError):
    """There are no features for a split, as opposed to faulty ones."""


@dataclass(frozen=True)
class SentenceImages:
    tables: Sequence[Table]  # their rows are numbered on from one to the next
    rows: Rows  # (sentences,) equal for sentences that share an image; NO_IMAGE for none

    def read(self, rows: Rows) -> NDArray[np.float32]:
        """(len(rows), width), with zeros for NO_IMAGE."""
        distinct, places = np.unique(rows, return_inverse=True)
        vectors = np.zeros((len(distinct), self.tables[0].shape[1]), np.float32)
        first = 0
        for table in self.tables:
            here = (distinct >= first) & (distinct < first + table.shape[0])
            if here.any():
                vectors[here] = read_finite(table, distinct[here] - first)
            first += table.shape[0]
        return vectors[places]

    def shuffled_rows(self, seed: int) -> Rows:
        """For each sentence that has an image, another image of the same split."""
        present = self.rows != NO_IMAGE
        images, which = np.unique(self.rows[present], return_inverse=True)
        if len(images) == 1:
            raise InputError("--image-mode shuffled needs two images or more; this split has one.")
        cycle = np.random.default_rng(seed).permutation(len(images))
        successor = np.empty_like(images)
        successor[cycle] = images[np.roll(cycle, 1)]
        shuffled = self.rows.copy()
        shuffled[present] = successor[which]
        return shuffled


def describe_features(path: Path) -> tuple[int, str]:
    """The width and the extractor ("" if unknown) of a store or a folder of `.npy` files."""
    _require(path)
    if path.is_file():
        store = ImageStore(path)
        return store.shape[1], store.extractor
    files = sorted(path.glob("train.npy")) or sorted(path.glob("*.npy"))
    if not files:
        raise NoImagesError(f"{path} holds no train.npy, valid.npy or test.npy.")
    return NpyTable(files[0]).shape[1], ""


def load_sentence_images(path: Path, data: Path, counts: Mapping[str, int]) -> SentenceImages:
    """The images of the splits in `counts` (name: sentences), one split after another."""
    _require(path)
    if path.is_file():
        store = ImageStore(path)
        rows = [_rows_in_store(store, data, split, count) for split, count in counts.items()]
        return SentenceImages([store], np.concatenate(rows))

    tables, names = [], []
    for split, count in counts.items():
        _require(path / f"{split}.npy")
        tables.append(NpyTable(path / f"{split}.npy"))
        names += name_sentence_rows(tables[-1], split, count)
    common_width(tables)
    first_row = {"": NO_IMAGE}
    numbered = [first_row.setdefault(name, row) for row, name in enumerate(names)]
    return SentenceImages(tables, np.array(numbered, np.int64))


def image_list_path(data: Path, split: str) -> Path:
    return data / f"{split}.images"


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


def _require(path: Path) -> None:
    if not path.exists():
        raise NoImagesError(
            f"There are no image features at {path}. Give them to `mmvnmt prepare`, or pass "
            f"--image-features. {OR_DO_WITHOUT}"
        )
