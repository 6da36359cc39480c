"""What each stage's folder was made from, and so whether it is stale."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.experiments.stage import Plan, Stage
from fairseq_mmvnmt.files import PARTIAL, new_file, scratch_folder
from fairseq_mmvnmt.hashes import Hashes, digest

VERSION = 1
RECORD = "stage.json"
REPLACED = "replaced"  # the folder for long work whose inputs or options have since changed


@dataclass(frozen=True)
class Record:
    inputs: dict[str, Any]  # a stage's, with each file's hash in place of its path
    finished: bool = False

    @staticmethod
    def read(folder: Path) -> "Record | None":
        if not (path := folder / RECORD).exists():
            if folder.exists() and any(not f.name.startswith(PARTIAL) for f in folder.iterdir()):
                raise InputError(f"{folder} exists, and `mmvnmt run` did not make it.")
            return None
        try:
            fields = dict(json.loads(path.read_bytes()))
            check_version(fields.pop("version", None), VERSION, path)
            return Record(**fields)
        except (json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        with new_file(folder / RECORD, overwrite=True) as partial:
            partial.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")


class Records:
    """Its methods need the stage's inputs to exist."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.hashes = Hashes(plan.work / ".hashes.json")

    def why_stale(self, stage: Stage) -> str | None:
        if (record := Record.read(stage.folder)) is None:
            return "new"
        if record.inputs != self._inputs(stage):
            return "changed"
        if not record.finished:
            return "unfinished"
        return None if all((stage.folder / n).exists() for n in stage.outputs) else "output is gone"

    def begin(self, stage: Stage) -> None:
        """Leaves in its folder only what the stage can go on from."""
        earlier, record = Record.read(stage.folder), Record(self._inputs(stage))
        if earlier and not stage.resumes:
            self._delete(stage.folder)
        elif earlier and earlier.inputs != record.inputs:
            shelf = self._shelf(stage, earlier)
            shelf.parent.mkdir(exist_ok=True)
            self._delete(shelf)
            stage.folder.replace(shelf)
        if not stage.folder.exists() and (shelf := self._shelf(stage, record)).exists():
            stage.folder.parent.mkdir(parents=True, exist_ok=True)
            shelf.replace(stage.folder)
        record.write(stage.folder)

    def finish(self, stage: Stage) -> None:
        begun = Record.read(stage.folder)
        assert begun is not None
        Record(begun.inputs, finished=True).write(stage.folder)

    def _inputs(self, stage: Stage) -> dict[str, Any]:
        text = json.dumps(stage.inputs, default=lambda path: f"sha256:{self.hashes.of(path)}")
        return json.loads(text)

    def _shelf(self, stage: Stage, record: Record) -> Path:
        name = self._plan.name(stage).replace("/", ".")
        return self._plan.work / REPLACED / f"{name}.{digest(record.inputs)[:12]}"

    def _delete(self, folder: Path) -> None:
        """At one stroke, so that a kill cannot leave its files without their record."""
        if folder.exists():
            with scratch_folder(self._plan.work) as scratch:
                folder.replace(scratch / "old")
