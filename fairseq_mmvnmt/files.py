"""Hashing a file, and writing outputs so that no failure or second command spoils them."""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fairseq_mmvnmt.errors import InputError

logger = logging.getLogger(__name__)

PARTIAL = ".partial-"
_EXISTS = "exists. Choose another name, or pass --overwrite."
_SILENT_WAIT = 2  # seconds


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
def locked(path: Path) -> Iterator[None]:
    """Wait until no other command is writing `path`. The lock ends with its process."""
    from filelock import FileLock, Timeout  # late, so that `mmvnmt doctor` starts without it

    path.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]  # a name may be at its limit
    file = path.with_name(f"{PARTIAL}{digest}.lock")
    lock = FileLock(file, thread_local=False)
    try:
        lock.acquire(timeout=_SILENT_WAIT)
    except Timeout:
        logger.warning(f"waiting for another command that is writing {path}")
        lock.acquire()
    try:
        yield
    finally:
        # Removed while it is held: filelock tries again if the file that it won has no name.
        file.unlink(missing_ok=True)
        lock.release()


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """`locked`, for making a folder or adding to it, which needs no right to write beside it."""
    with ExitStack() as stack:
        if not path.exists():
            stack.enter_context(locked(path))
        if path.is_dir():  # perhaps made by the command that we waited for
            stack.enter_context(locked(path / "*"))
        yield


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot be the output.")
    with locked(path), scratch_folder(path.parent) as scratch:
        if path.exists() and not overwrite:
            raise InputError(f"{path} {_EXISTS}")
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """An empty folder to fill, which becomes `path` only if the block succeeds.

    `overwrite` deletes all that `path` held, so check in the block that it is of your own kind.
    """
    place = path.resolve()  # a link to a folder stays a link
    if place.exists() and not place.is_dir():
        raise InputError(f"{path} is not a folder, so it cannot be the output.")
    if Path.cwd().is_relative_to(place):
        raise InputError(f"{path} holds the working folder, so it cannot be the output.")
    with locked(place), scratch_folder(place.parent) as scratch:
        if place.exists() and any(place.iterdir()) and not overwrite:
            raise InputError(f"{path} {_EXISTS}")
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        try:
            if overwrite and place.exists():
                place.replace(old)
            new.replace(place)
        finally:
            if old.exists() and not place.exists():
                old.replace(place)


def link_or_copy(source: str | Path, path: str | Path) -> None:
    """A second name for a file that is only ever replaced, and never written into."""
    try:
        os.link(os.path.realpath(source), path)
    except OSError:  # another file system, or one that has no links
        if (size := os.path.getsize(source)) > 1e9:
            logger.info(f"copying the {size / 1e9:,.0f} GB of {source}, as it cannot be linked")
        shutil.copyfile(source, path)


def linked_copy(folder: Path, copy: Path) -> Path:
    """Of its files, and not its folders. Each must only ever be replaced, never written into."""
    copy.mkdir()
    for path in filter(Path.is_file, folder.iterdir()):
        link_or_copy(path, copy / path.name)
    return copy


def copy_file(source: Path, path: Path, overwrite: bool) -> None:
    with new_file(path, overwrite) as partial:
        shutil.copyfile(source, partial)
