"""`images.h5`: named image vectors, and optionally their patches and each sentence's row."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.images.hdf5 import open_hdf5, own_dataset
from fairseq_mmvnmt.images.patches import common_patch_shape, required_patches
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    NamedRows,
    Rows,
    Vectors,
    blocks,
    check_layout,
    common_width,
    same_image,
)

VERSION = 2  # version 1 had no patches
STORE_NAME = "images.h5"  # in a data folder


class _Dataset:
    """Reads only the rows asked for. Each process opens a handle, as none may cross a fork."""

    def __init__(self, file: h5py.File, name: str) -> None:
        dataset = own_dataset(file, name)
        self.path, self.shape, self.dtype = Path(file.filename), dataset.shape, dataset.dtype
        self._name = name
        self._reader: tuple[int, h5py.Dataset] | None = None

    def read(self, rows: Rows) -> Vectors:
        if self._reader is None or self._reader[0] != os.getpid():
            self._reader = os.getpid(), open_hdf5(self.path)[self._name]
        dataset = self._reader[1]
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return dataset[rows[0] : rows[-1] + 1]
        return dataset[rows]


class ImageStore:
    """A table of a store's vectors. Its patches cost nothing until they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_hdf5(self.path) as file:
            check_version(np.asarray(file.attrs.get("version", VERSION)).tolist(), VERSION, path)
            self.extractor = str(file.attrs.get("extractor", ""))
            self.preprocessing = str(file.attrs.get("preprocessing", ""))
            self._features, names = _Dataset(file, "features"), own_dataset(file, "names")
            self.shape, self.dtype = self._features.shape, self._features.dtype
            check_layout(self)
            if names.shape != self.shape[:1] or not h5py.check_string_dtype(names.dtype):
                raise InputError(f"{path} needs {self.shape[0]:,} strings in 'names', one a row.")
            self.splits = [name.removeprefix("rows.") for name in file if name.startswith("rows.")]
            self.patches = patches = _Dataset(file, "patches") if "patches" in file else None
        if patches and not (
            len(patches.shape) == 3
            and patches.shape[0] == self.shape[0]
            and 0 not in patches.shape
            and patches.dtype.kind in "fiu"
        ):
            raise InputError(
                f"{path} needs numbers of shape ({self.shape[0]}, patches, width) in 'patches', "
                f"not {patches.dtype} of shape {patches.shape}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageStore, (self.path,)

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each name's row."""
        with open_hdf5(self.path) as file:
            return rows_by_name(file["names"].asstr("utf-8")[:].tolist(), self.path)

    def rows_of(self, split: str, sentences: int | None = None) -> Rows:
        with open_hdf5(self.path) as file:
            rows = own_dataset(file, f"rows.{split}")[:].astype(np.int64)
        if sentences not in (None, len(rows)):
            raise InputError(
                f"{split} has {sentences:,} sentences but {self.path} was made for {len(rows):,}."
            )
        if rows.min() < NO_IMAGE or rows.max() >= self.shape[0]:
            raise InputError(f"{self.path}: 'rows.{split}' points outside the features.")
        return rows

    def read(self, rows: Rows) -> Vectors:
        return self._features.read(rows)

    def fingerprint(self) -> str:
        """A hash that reads no patches, as the same photographs give both them and the vectors."""
        facts = list(self.rows), self.extractor, self.patches and self.patches.shape
        digest = hashlib.sha256(repr(facts).encode())
        for split in self.splits:
            digest.update(split.encode() + self.rows_of(split).tobytes())
        for _, vectors in blocks(self, np.arange(self.shape[0])):
            digest.update(vectors.tobytes())
        return digest.hexdigest()


def rows_by_name(names: Sequence[str], origin: Path) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if not name:
            raise InputError(f"{origin}: name {row + 1:,} is empty.")
        if rows.setdefault(name, row) != row:
            raise InputError(
                f"{origin}: names {rows[name] + 1:,} and {row + 1:,} are both {name!r}."
            )
    return rows


def merged_rows(sources: Sequence[NamedRows]) -> dict[str, int]:
    """The row that `write_store` gives to each name. The first source keeps its numbering."""
    names = dict.fromkeys(name for source in sources for name in source.rows)
    return {name: row for row, name in enumerate(names)}


def write_store(
    path: Path,
    sources: Sequence[NamedRows],
    splits: Mapping[str, Rows],
    extractor: str,
    preprocessing: str = "",
) -> None:
    """Stream `sources` into a new store. A name that comes twice must have the same vector."""
    rows = merged_rows(sources)
    width = common_width([source.table for source in sources])
    patch_shape = common_patch_shape([source.table for source in sources])
    half = all(source.table.dtype == np.float16 for source in sources)
    names = list(rows)
    # Through a Python file, a full disk is an OSError, and not an error of HDF5's on closing.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(version=VERSION, extractor=extractor, preprocessing=preprocessing)
        file.create_dataset("names", data=names, dtype=h5py.string_dtype())
        for split, sentence_rows in splits.items():
            file[f"rows.{split}"] = sentence_rows
        features = file.create_dataset("features", (len(rows), width), "f2" if half else "f4")
        written = 0
        for source in sources:
            places = np.array([rows[name] for name in source.rows], np.int64)
            for part, vectors in blocks(source.table, np.array(list(source.rows.values()))):
                new = places[part] >= written
                for place, vector in zip(places[part][~new], vectors[~new], strict=True):
                    if not same_image(features[place], vector):
                        raise InputError(
                            f"{source.table.path} gives {names[place]!r} another vector than the "
                            "one it already has. Keep each extractor's features in its own folder."
                        )
                features[written : written + new.sum()] = vectors[new].astype(features.dtype)
                written += new.sum()
        if patch_shape:
            _copy_patches(sources, file.create_dataset("patches", (len(rows), *patch_shape), "f2"))


def _copy_patches(sources: Sequence[NamedRows], stored: h5py.Dataset) -> None:
    """Each name's from the first source that has it, which is the order of `merged_rows`."""
    seen: set[str] = set()
    with tqdm(desc="copying patches", total=len(stored), unit="image", delay=3) as bar:
        for source in sources:
            patches, first = required_patches(source.table), len(seen)
            new = np.array([row for name, row in source.rows.items() if name not in seen], np.int64)
            for part, block in blocks(patches, new):
                stored[first + part.start : first + part.start + len(block)] = block
                bar.update(len(block))
            seen.update(source.rows)
