"""Which Hugging Face model is meant: a commit on the hub, or a folder with its hash."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError, needs_extra
from fairseq_mmvnmt.hashes import Hashes
from fairseq_mmvnmt.rescoring.cache import cache_folder
from fairseq_mmvnmt.rescoring.hashed_file import home_of

_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
_CONFIG = "config.json"


@dataclass(frozen=True)
class Pretrained:
    location: str | Path  # OWNER/NAME, or a folder
    identity: str  # the commit, or the hash of the folder's files

    @staticmethod
    def is_meant_by(name: str) -> bool:
        """Where one of the plugin's own models could be meant too."""
        if (path := Path(name)).exists() or path.parent.exists():
            return (path / _CONFIG).is_file()
        return bool(_ON_THE_HUB.fullmatch(name)) and path.suffix != ".pt"

    @staticmethod
    def named(name: str | os.PathLike[str]) -> "Pretrained":
        """A folder, OWNER/NAME, or OWNER/NAME@REVISION."""
        if (folder := Path(name)).is_dir():
            if not (folder / _CONFIG).is_file():
                raise InputError(f"{folder} has no {_CONFIG}, so it is not a Hugging Face model.")
            return Pretrained(folder, _folder_hash(folder))
        if not (found := _ON_THE_HUB.fullmatch(os.fspath(name))):
            raise InputError(f"{name} is neither a folder nor a name on the hub, OWNER/NAME.")
        from huggingface_hub import hf_hub_download

        with _faults_as(f"{name} is not a folder, and cannot be fetched from the hub"):
            config = hf_hub_download(found[1], _CONFIG, revision=found[2])
        return Pretrained(found[1], Path(config).parent.name)

    def stored(self, home: Path) -> dict[str, str]:
        if isinstance(self.location, str):
            return {"hub": self.location, "commit": self.identity}
        folder = os.path.relpath(self.location.resolve(), home.resolve())
        return {"folder": folder, "sha256": self.identity}

    @staticmethod
    def checked(stored: Any, owner: Path) -> "Pretrained":
        """What `owner` names, which must be as it was."""
        if "hub" in stored:
            if not _ON_THE_HUB.fullmatch(f"{stored['hub']}@{stored['commit']}"):
                raise ValueError("a model's name is malformed")
            return Pretrained(stored["hub"], stored["commit"])
        folder = Path(os.path.normpath(home_of(owner, stored["folder"]) / stored["folder"]))
        if not folder.is_dir():
            raise InputError(f"{owner} needs {folder}, which does not exist.")
        if (found := Pretrained.named(folder)).identity != stored["sha256"]:
            raise InputError(f"{folder} has changed since {owner} was made. Make that again.")
        return found

    @contextmanager
    def loading(self, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """The name and the options for a library's loader. No model may bring code of its own."""
        with needs_extra("pretrained"):
            import transformers

        on_the_hub = isinstance(self.location, str)
        where = {"revision": self.identity} if on_the_hub else {"local_files_only": True}
        logs = transformers.logging
        shown, verbosity = logs.is_progress_bar_enabled(), logs.get_verbosity()
        logs.disable_progress_bar()
        logs.set_verbosity_error()  # it finds fault with the configurations of sound models
        try:
            with _faults_as(f"{self.location} cannot be loaded as {kind}"):
                yield str(self.location), {**where, "trust_remote_code": False}
        finally:
            logs.set_verbosity(verbosity)
            if shown:
                logs.enable_progress_bar()


def _folder_hash(folder: Path) -> str:
    """Remembered, as reading a large model takes seconds."""
    hashes = Hashes(cache_folder() / "model-hashes.json")
    found = hashes.of(folder.resolve())
    with suppress(OSError):
        hashes.save()
    return found


@contextmanager
def _faults_as(summary: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # these libraries raise the errors of many others
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{summary}: {reason}") from None
