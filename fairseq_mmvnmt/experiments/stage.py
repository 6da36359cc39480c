"""A piece of work with a folder of its own, and how it runs the plugin's commands."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import write_lines

# A `Path` is an input, which counts by its content. A tuple's parts make one word together.
Argument = str | Path | tuple[str | Path, ...]

LOG = "stage.log"
_LAST_LINES = 12


@dataclass(frozen=True)
class Stage:
    folder: Path
    action: Callable[..., None]  # takes a `Job`, and `inputs` by name
    inputs: Mapping[str, Any]  # all that decides the result: JSON's types, and paths
    outputs: Sequence[str]  # all that later stages may read
    resumes: bool = False  # it takes long, and goes on from what a stopped job left


def paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from paths_in(entry)


def words_of(command: Sequence[Argument], folder: Path, work: Path) -> list[str]:
    """To be run in `folder`. Paths within `work` are relative, so that it can be moved."""

    def word(part: Argument) -> str:
        if isinstance(part, tuple):
            return "".join(map(word, part))
        within = isinstance(part, Path) and part.is_relative_to(work)
        return os.path.relpath(part, folder) if within else str(part)

    return list(map(word, command))


@dataclass
class Job:
    """One attempt at a stage."""

    folder: Path
    work: Path
    environment: Mapping[str, str]
    lock: int  # a descriptor; a command that outlives a killed run goes on holding it
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _stopped: bool = field(default=False, init=False)

    def mmvnmt(self, command: Sequence[Argument], printed: str | None = None) -> None:
        """Its standard output goes to the file `printed`, and the rest to the log."""
        words = words_of(command, self.folder, self.work)
        with ExitStack() as files:
            log = files.enter_context((self.folder / LOG).open("ab", buffering=0))
            log.write(os.fsencode(f"$ mmvnmt {shlex.join(words)}\n"))
            start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-m", "fairseq_mmvnmt", *words],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=files.enter_context((self.folder / printed).open("wb")) if printed else log,
                stderr=log,
                pass_fds=[self.lock],
            )
            if self._stopped:
                self.stop()
            if status := self._process.wait():
                raise InputError(self._cause(start) or f"mmvnmt {words[0]} exited with {status}.")

    def write(self, name: str, lines: Sequence[str]) -> None:
        write_lines(self.folder / name, lines)

    def stop(self) -> None:
        self._stopped = True
        if self._process:
            self._process.terminate()

    def _cause(self, start: int) -> str:
        text = (self.folder / LOG).read_bytes()[start:].decode(errors="replace")
        _, own, message = text.rpartition("error: ")
        lines = [line.strip() for line in (message if own else text).splitlines()]
        return "\n".join(lines[-_LAST_LINES:])


def run_command(job: Job, command: Sequence[Argument], printed: str | None = None) -> None:
    job.mmvnmt(command, printed)


class Plan:
    """Stages by folder. A stage depends on those whose folders hold its inputs."""

    def __init__(self, work: Path) -> None:
        self.work = work
        self.stages: dict[Path, Stage] = {}  # each after those that it depends on

    def add(
        self,
        name: str,
        action: Callable[..., None],
        outputs: Sequence[str],
        resumes: bool = False,
        **inputs: Any,
    ) -> Path:
        """Returns the stage's folder. Several systems may ask for the same stage."""
        stage = Stage(self.work / name, action, inputs, outputs, resumes)
        assert self.stages.setdefault(stage.folder, stage) == stage, name
        return stage.folder

    def name(self, stage: Stage) -> str:
        return stage.folder.relative_to(self.work).as_posix()

    def maker(self, path: Path) -> Stage | None:
        return next(filter(None, map(self.stages.get, path.parents)), None)

    def needs(self, stage: Stage) -> list[Stage]:
        makers = filter(None, map(self.maker, paths_in(stage.inputs)))
        return list({maker.folder: maker for maker in makers}.values())

    def behind(self, paths: Sequence[Path]) -> list[Stage]:
        """All the stages that it takes to make `paths`."""
        wanted = {stage.folder for stage in filter(None, map(self.maker, paths))}
        for stage in reversed(self.stages.values()):
            if stage.folder in wanted:
                wanted.update(need.folder for need in self.needs(stage))
        return [stage for stage in self.stages.values() if stage.folder in wanted]
