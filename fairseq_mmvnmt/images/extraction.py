"""Many photographs into a store, through a journal that lets a stopped run go on."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.images.extractor import Extractor
from fairseq_mmvnmt.images.store import write_store
from fairseq_mmvnmt.images.tables import NamedRows, Rows, Vectors

logger = logging.getLogger(__name__)

_KEY_BYTES = 20


class Journal:
    """Records of a key and a vector, only ever appended. It is a `Table` of those vectors."""

    def __init__(self, path: Path, width: int) -> None:
        self.path = path
        self.dtype = np.dtype(np.float32)
        self._size = _KEY_BYTES + width * self.dtype.itemsize
        self.rows: dict[bytes, int] = {}
        with path.open("a+b") as file:
            self.shape: tuple[int, ...] = (file.tell() // self._size, width)
            file.truncate(self.shape[0] * self._size)  # a kill may have cut the last record
            for row in range(self.shape[0]):
                file.seek(row * self._size)
                self.rows[file.read(_KEY_BYTES)] = row

    def append(self, key: bytes, vector: Vectors) -> None:
        with self.path.open("ab") as file:
            file.write(key + vector.tobytes())
        self.rows[key] = self.shape[0]
        self.shape = (self.shape[0] + 1, self.shape[1])

    def read(self, rows: Rows) -> Vectors:
        """`rows` may be in any order."""
        vectors = np.empty((len(rows), self.shape[1]), self.dtype)
        with self.path.open("rb") as file:
            for row, vector in zip(rows, vectors, strict=True):
                file.seek(row * self._size + _KEY_BYTES)
                file.readinto(vector.data)
        return vectors


def extract_store(
    photos: Mapping[str, Path],
    model: str,
    weights: Path | None,
    device: str,
    path: Path,
    overwrite: bool = False,
    batch_size: int | None = None,
    skip_unreadable: bool = False,
) -> None:
    journal = Path(f"{path}.partial")
    with new_file(path, overwrite) as store:
        extractor = Extractor(model, weights, device)
        extractor.batch_size = batch_size or extractor.batch_size
        extract(photos, extractor, store, journal, skip_unreadable)
    journal.unlink()


def extract(
    photos: Mapping[str, Path], extractor: Extractor, store: Path, journal_path: Path, skip: bool
) -> None:
    """Write `store`. With `skip`, a photograph that cannot be read is named and left out."""

    def fault(error: InputError) -> None:
        if not skip:
            raise InputError(
                f"{error}\nMend it, or pass --skip-unreadable. A rerun goes on from here."
            )
        logger.warning(f"skipped: {error}")

    keys = {}
    for name, path in photos.items():
        if not path.is_file():
            fault(InputError(f"{path} does not exist."))
            continue
        facts = extractor.name, extractor.preprocessing, path.resolve(), path.stat().st_mtime_ns
        keys[name] = hashlib.sha1(repr((*facts, name, path.stat().st_size)).encode()).digest()

    journal = Journal(journal_path, extractor.width)
    todo = [name for name, key in keys.items() if key not in journal.rows]
    if len(todo) < len(keys):
        logger.info(f"resuming: {len(keys) - len(todo):,} of {len(keys):,} photographs are done")
    with tqdm(total=len(keys), initial=len(keys) - len(todo), unit="photo", mininterval=1) as bar:
        for start in range(0, len(todo), extractor.batch_size):
            names = todo[start : start + extractor.batch_size]
            for name, result in zip(names, extractor([photos[n] for n in names]), strict=True):
                if isinstance(result, InputError):
                    fault(result)
                else:
                    journal.append(keys[name], result)
            bar.update(len(names))

    rows = {name: journal.rows[key] for name, key in keys.items() if key in journal.rows}
    if not rows:
        raise InputError("None of the photographs could be read.")
    write_store(store, [NamedRows(journal, rows)], {}, extractor.name, extractor.preprocessing)
    logger.info(f"{len(rows):,} photographs, {extractor.width:,} wide, by {extractor.name}")
