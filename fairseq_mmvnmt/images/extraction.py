"""Many photographs into a store, through a journal that lets a stopped run go on."""

import hashlib
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.images.extractor import Extractor
from fairseq_mmvnmt.images.store import write_store
from fairseq_mmvnmt.images.tables import NamedRows, Rows, Vectors

logger = logging.getLogger(__name__)

_KEY_BYTES = 20


@dataclass(frozen=True)
class _Column:
    """A `Table` of the array that each record of a journal has at `offset`."""

    path: Path
    record_size: int
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    patches: "_Column | None" = None

    def read(self, rows: Rows) -> Vectors:
        """`rows` may be in any order."""
        arrays = np.empty((len(rows), *self.shape[1:]), self.dtype)
        with self.path.open("rb") as file:
            for row, array in zip(rows, arrays, strict=True):
                file.seek(row * self.record_size + self.offset)
                file.readinto(array.data)
        return arrays


class Journal:
    """Records of a key, a float32 vector and any float16 patches, only ever appended."""

    def __init__(self, path: Path, width: int, patch_shape: tuple[int, ...] | None) -> None:
        self._path, self._width, self._patch_shape = path, width, patch_shape
        self._patches_at = _KEY_BYTES + 4 * width
        self._size = self._patches_at + 2 * math.prod(patch_shape or [0])
        self.rows: dict[bytes, int] = {}
        with path.open("a+b") as file:
            self._count = file.tell() // self._size
            file.truncate(self._count * self._size)  # a kill may have cut the last record
            for row in range(self._count):
                file.seek(row * self._size)
                self.rows[file.read(_KEY_BYTES)] = row

    def append(self, key: bytes, *arrays: Vectors) -> None:
        with self._path.open("ab") as file:
            file.write(b"".join([key, *(array.tobytes() for array in arrays)]))
        self.rows[key] = self._count
        self._count += 1

    def table(self) -> _Column:
        column, patches = partial(_Column, self._path, self._size), None
        if self._patch_shape:
            patches = column(self._patches_at, (self._count, *self._patch_shape), np.dtype("f2"))
        return column(_KEY_BYTES, (self._count, self._width), np.dtype("f4"), patches)


def extract_store(
    photos: Mapping[str, Path],
    model: str,
    weights: Path | None,
    device: str,
    path: Path,
    overwrite: bool = False,
    batch_size: int | None = None,
    skip_unreadable: bool = False,
    grid: int | None = None,
) -> None:
    """With a `grid`, the store also has patches, pooled to that side unless it is FULL_GRID."""
    journal = Path(f"{path}.partial")
    with new_file(path, overwrite) as store:
        extractor = Extractor(model, weights, device)
        extractor.batch_size = batch_size or extractor.batch_size
        extract(photos, extractor, store, journal, skip_unreadable, grid)
    journal.unlink()


def extract(
    photos: Mapping[str, Path],
    extractor: Extractor,
    store: Path,
    journal_path: Path,
    skip: bool,
    grid: int | None,
) -> None:
    """Write `store`. With `skip`, a photograph that cannot be read is named and left out."""

    def fault(error: InputError) -> None:
        if not skip:
            raise InputError(
                f"{error}\nMend it, or pass --skip-unreadable. A rerun goes on from here."
            )
        logger.warning(f"skipped: {error}")

    patch_shape = None if grid is None else extractor.patch_shape(grid)
    keys = {}
    for name, path in photos.items():
        if not path.is_file():
            fault(InputError(f"{path} does not exist."))
            continue
        facts = extractor.name, extractor.preprocessing, path.resolve(), path.stat().st_mtime_ns
        sizes = path.stat().st_size, *(patch_shape or ())
        keys[name] = hashlib.sha1(repr((*facts, name, *sizes)).encode()).digest()

    journal = Journal(journal_path, extractor.width, patch_shape)
    todo = [name for name, key in keys.items() if key not in journal.rows]
    if len(todo) < len(keys):
        logger.info(f"resuming: {len(keys) - len(todo):,} of {len(keys):,} photographs are done")
    with tqdm(total=len(keys), initial=len(keys) - len(todo), unit="photo", mininterval=1) as bar:
        for start in range(0, len(todo), extractor.batch_size):
            names = todo[start : start + extractor.batch_size]
            batch = [photos[name] for name in names]
            results = extractor(batch) if grid is None else extractor.with_patches(batch, grid)
            for name, result in zip(names, results, strict=True):
                if isinstance(result, InputError):
                    fault(result)
                else:
                    journal.append(keys[name], *(result if isinstance(result, tuple) else [result]))
            bar.update(len(names))

    rows = {name: journal.rows[key] for name, key in keys.items() if key in journal.rows}
    if not rows:
        raise InputError("None of the photographs could be read.")
    sources = [NamedRows(journal.table(), rows)]
    write_store(store, sources, {}, extractor.name, extractor.preprocessing)
    kept = f" with {patch_shape[0]:,} patches {patch_shape[1]:,} wide" if patch_shape else ""
    logger.info(f"{len(rows):,} photographs, {extractor.width:,} wide{kept}, by {extractor.name}")
