"""How a stored mapping or weights file names another file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import sha256


@dataclass(frozen=True)
class Reference:
    """A file and its hash; for a checkpoint, also its data folder."""

    path: Path
    sha256: str
    data: Path = Path()

    @staticmethod
    def to(path: Path, data: Path = Path()) -> "Reference":
        return Reference(path, sha256(path), data)

    def stored(self, home: Path) -> dict[str, str]:
        """Paths are relative to `home`, the naming file's folder, so that all can move together."""
        paths = {"path": self.path, "data": self.data} if self.data.parts else {"path": self.path}
        relative = {key: os.path.relpath(p.absolute(), home.resolve()) for key, p in paths.items()}
        return relative | {"sha256": self.sha256}

    @staticmethod
    def checked(stored: Any, owner: Path) -> "Reference":
        """What `owner` names, which must be as it was."""
        home = owner.resolve().parent
        path, data = (Path(os.path.normpath(home / stored.get(k, ""))) for k in ("path", "data"))
        if not path.is_file():
            raise InputError(f"{owner} needs {path}, which does not exist.")
        if sha256(path) != stored["sha256"]:
            raise InputError(f"{path} has changed since {owner} was made. Make that again.")
        return Reference(path, stored["sha256"], data if "data" in stored else Path())
