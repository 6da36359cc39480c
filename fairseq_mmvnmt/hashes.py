"""Hashes of files and folders, remembered so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file, sha256
from fairseq_mmvnmt.images.store import ImageStore

_SETTLED = 2  # seconds; a newer file could change again within one tick of its clock


class Hashes:
    def __init__(self, memory: Path | None = None) -> None:
        self._memory = memory
        self._known: dict[str, list[Any]] = {}  # for each path, its size, times and hash
        with suppress(FileNotFoundError, ValueError, TypeError):
            self._known = dict(json.loads(memory.read_bytes())) if memory else {}

    def of(self, path: Path) -> str:
        if not path.is_dir():
            return self._of_file(path)
        files = []
        for folder, inner, names in os.walk(path):
            inner[:] = filter(_counts, inner)
            files += [Path(folder, name) for name in filter(_counts, names)]
        shown = tqdm(sorted(files), f"hashing {path.name}", unit="file", delay=3)
        return digest([(str(file.relative_to(path)), self._of_file(file)) for file in shown])

    def save(self) -> None:
        assert self._memory is not None
        with new_file(self._memory, overwrite=True) as partial:
            partial.write_text(json.dumps(self._known.copy()))

    def _of_file(self, path: Path) -> str:
        found = path.stat()
        state = [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
        if (known := self._known.get(str(path))) and known[:-1] == state:
            return known[-1]
        value = _of_patch_store(path) or sha256(path)
        if time.time() - found.st_ctime > _SETTLED:
            self._known[str(path)] = [*state, value]
        return value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _of_patch_store(path: Path) -> str | None:
    """Its patches may be 50 GB, and its fingerprint reads none of them."""
    if path.suffix == ".h5":
        with suppress(InputError):  # not a store, which whoever reads it as one will say
            if (store := ImageStore(path)).patches:
                return store.fingerprint()
    return None


def _counts(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"
