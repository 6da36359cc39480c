"""Hashing a file, and writing one so that a failure leaves nothing half-written."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_mmvnmt.errors import InputError

PARTIAL = ".partial-"


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder on `parent`'s file system, from which a rename is atomic."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot be the output.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
    with scratch_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def copy_file(source: Path, path: Path, overwrite: bool) -> None:
    with new_file(path, overwrite) as partial:
        shutil.copyfile(source, partial)
