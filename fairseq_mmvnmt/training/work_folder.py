"""`MODEL.work`, in which a training keeps all that it needs to go on after a stop."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.files import new_file

VERSION = 1
_RECORD = "result.json"
DATA, PHOTOGRAPHS = "data", "photographs.h5"


@dataclass
class WorkFolder:
    path: Path
    job: str  # a hash of the inputs and the options
    updates: int | None = None  # of all stages, once that is decided
    finished_stages: list[str] = field(default_factory=list)
    seconds: float = 0  # of training so far
    exported: bool = False
    corpus: str = ""  # a hash of what the data folder is made from
    photographs: str = ""  # and of what the extracted features are made from

    @staticmethod
    def open(model: Path, photographs: str, corpus: str, job: str, overwrite: bool) -> "WorkFolder":
        """The caller holds the lock."""
        path = model.with_name(f"{model.name}.work")
        earlier = WorkFolder._read(path) if (path / _RECORD).exists() else None
        if earlier and earlier.job == job:
            return earlier
        if earlier is None and path.exists() and any(path.glob("[!.]*")):
            raise InputError(f"{path} exists, and `mmvnmt train` did not make it.")
        if not overwrite and earlier and (earlier.seconds or earlier.finished_stages):
            raise InputError(
                f"{path} is from other files or options. Choose another name, or pass "
                "--overwrite to start again."
            )
        if not overwrite and model.exists() and any(model.iterdir()):
            raise InputError(f"{model} exists. Choose another name, or pass --overwrite.")
        if earlier:  # extracting features may have taken hours
            kept = [f"{PHOTOGRAPHS}.partial"]  # each of its records says what it is of
            kept += [PHOTOGRAPHS] * (earlier.photographs == photographs)
            kept += [DATA] * (earlier.corpus == corpus)
            for old in path.iterdir():
                if old.name not in (*kept, _RECORD):
                    shutil.rmtree(old) if old.is_dir() else old.unlink()
        (work := WorkFolder(path, job, corpus=corpus, photographs=photographs)).save()
        return work

    def save(self) -> None:
        fields = {"version": VERSION, **asdict(self)}
        del fields["path"]
        with new_file(self.path / _RECORD, overwrite=True) as partial:
            partial.write_text(json.dumps(fields, indent=2) + "\n")

    @staticmethod
    def _read(path: Path) -> "WorkFolder":
        try:
            fields = dict(json.loads((path / _RECORD).read_bytes()))
            check_version(fields.pop("version", None), VERSION, path / _RECORD)
            return WorkFolder(path, **fields)
        except (json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{path / _RECORD} is damaged: {error}") from None
