"""How a stored mapping or weights file names another file."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.data.folder import BPE_CODES, SUBWORDS
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import sha256


@dataclass(frozen=True)
class HashedFile:
    """A file and its hash, with a checkpoint's data folder or another file's own."""

    path: Path
    sha256: str
    data: Path

    @staticmethod
    def of(path: Path, data: Path | None = None) -> "HashedFile":
        return HashedFile(path, sha256(path), data or path.parent)

    @staticmethod
    def of_model(location: str, data: Path | None) -> "HashedFile":
        """An exported model's manifest stands for it, as that holds the hashes of its files."""
        from fairseq_mmvnmt.portable.exported import MANIFEST
        from fairseq_mmvnmt.portable.loading import local_path, require_data

        if (path := local_path(location)).is_dir():
            return HashedFile.of(path / MANIFEST, data)
        return HashedFile.of(path, require_data(path, data))

    @cached_property
    def identity(self) -> str:
        """Changes with anything that changes how the checkpoint reads or scores text."""
        files = [*sorted(self.data.glob("dict.*.txt")), self.data / SUBWORDS, self.data / BPE_CODES]
        return "".join(d[:12] for d in [self.sha256, *(sha256(f) for f in files if f.is_file())])

    def stored(self, home: Path) -> dict[str, str]:
        """Paths are relative to `home`, the naming file's folder, so that all can move together."""
        paths = {"path": self.path, "data": self.data}
        relative = {
            key: os.path.relpath(p.parent.resolve() / p.name, home.resolve())
            for key, p in paths.items()
        }
        return relative | {"sha256": self.sha256}

    @staticmethod
    def checked(stored: Any, owner: Path) -> "HashedFile":
        """What `owner` names, which must be as it was."""
        home = home_of(owner, stored["path"])
        path, data = (Path(os.path.normpath(home / stored[k])) for k in ("path", "data"))
        if not path.is_file():
            raise InputError(f"{owner} needs {path}, which does not exist.")
        if sha256(path) != stored["sha256"]:
            raise InputError(f"{path} has changed since {owner} was made. Make that again.")
        return HashedFile(path, stored["sha256"], data)


def home_of(owner: Path, relative: str) -> Path:
    """The folder from which a path in `owner` starts. In the hub's cache, each file is a link."""
    home = owner.resolve().parent
    return home if (home / relative).exists() or not owner.is_symlink() else owner.parent.resolve()


def check_opposite(forward: HashedFile, backward: HashedFile) -> None:
    """Two models must translate between the same languages, in opposite directions."""
    from fairseq_mmvnmt.portable.loading import saved_languages

    there, back = (saved_languages(model.path, model.data) for model in (forward, backward))
    if there != back[::-1]:
        raise InputError(
            f"--forward translates {'-'.join(there)}, so --backward must translate "
            f"{'-'.join(there[::-1])}, not {'-'.join(back)}."
        )
