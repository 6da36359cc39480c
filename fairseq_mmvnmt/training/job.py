"""Runs the stages that are left, and exports the result."""

import logging
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import scratch_folder
from fairseq_mmvnmt.portable.exported import export
from fairseq_mmvnmt.portable.loading import load_bundle
from fairseq_mmvnmt.training import recipe
from fairseq_mmvnmt.training.commands import Commands
from fairseq_mmvnmt.training.fairseq_process import train_with_fairseq
from fairseq_mmvnmt.training.work_folder import WorkFolder

logger = logging.getLogger(__name__)

_TIMED_UPDATES = 30
_LEAST_UPDATES = 10


@dataclass(frozen=True)
class Training:
    work: WorkFolder
    commands: Commands
    last_data: Path  # for the last stage, which may have more pairs
    start: str | None  # a model for the first stage to start from
    keep: str  # "best" or "last"

    @property
    def stages(self) -> Sequence[recipe.Stage]:
        return self.commands.stages

    def run(self, updates: int | None, minutes: float | None, model: Path, half: bool) -> None:
        work, start = self.work, self.start
        if work.updates is None:
            chosen = self._updates_in(minutes) if minutes else sum(self._usual_lengths)
            work.updates = updates or chosen
            work.save()
        for stage, count in zip(self.stages, self._lengths(work.updates), strict=True):
            if stage.name not in work.finished_stages:
                self._train(stage, max(1, count), start)
            start = str(self._chosen_checkpoint(stage))
        export(load_bundle([str(start)], self.commands.data), model, overwrite=True, half=half)
        work.exported = True
        work.save()

    @property
    def _usual_lengths(self) -> list[int]:
        return [stage.length(self.commands.batches) for stage in self.stages]

    def _lengths(self, total: int) -> list[int]:
        """Of each stage. There are one or two."""
        usual, last = self._usual_lengths, self.stages[-1]
        if len(usual) == 1:
            return [total]
        count = round(total * usual[-1] / sum(usual))
        if last.fixed_length and (count := min(usual[-1], total // 2)) < usual[-1]:
            logger.warning(f"the {last.name} stage gets {count} updates, and needs {usual[-1]}")
        return [total - count, count]

    def _train(self, stage: recipe.Stage, updates: int, start: str | None) -> None:
        work, folder = self.work, self.work.path / stage.name
        commands = (
            replace(self.commands, data=self.last_data)
            if stage is self.stages[-1]
            else self.commands
        )
        arguments = commands.of(stage, updates, start, folder)
        logger.info(f"$ fairseq-train {shlex.join(arguments)}")
        before, began, bar = work.seconds, time.monotonic(), None
        try:
            for figures in train_with_fairseq(arguments, work.path / "train.log"):
                done = int(figures.get("num_updates") or figures["valid_num_updates"])
                if bar is None:  # from here, so that a resumed run's rate is right
                    bar = tqdm(
                        desc=stage.name,
                        total=updates,
                        initial=done,
                        unit="update",
                        mininterval=2,
                        smoothing=0.02,
                    )
                bar.update(done - bar.n)
                if "valid_loss" in figures:
                    names = (
                        name
                        for name in ("loss", "bleu", "image_gap", "gate")
                        if f"valid_{name}" in figures
                    )
                    bar.set_postfix_str(
                        "validation " + ", ".join(f"{n} {figures[f'valid_{n}']:.3f}" for n in names)
                    )
                    work.seconds = before + time.monotonic() - began
                    work.save()
        finally:
            if bar is not None:
                bar.close()
        kept = self._chosen_checkpoint(stage)
        work.seconds = before + time.monotonic() - began
        work.finished_stages.append(stage.name)
        work.save()
        for checkpoint in set(folder.glob("checkpoint*.pt")) - {kept}:
            checkpoint.unlink()

    def _chosen_checkpoint(self, stage: recipe.Stage) -> Path:
        wanted = "last" if stage.keep_last else self.keep
        for kind in (wanted, "last"):  # with validation switched off, none is the best
            if (path := self.work.path / stage.name / f"checkpoint_{kind}.pt").exists():
                return path
        raise InputError(f"fairseq-train left no checkpoint in {self.work.path / stage.name}.")

    def _updates_in(self, minutes: float) -> int:
        """Times a few updates of the first stage. Later stages' take about a third longer."""
        logger.info("timing a few updates")
        began, times = time.monotonic(), []
        with scratch_folder(self.work.path) as scratch:
            arguments = self.commands.of(self.stages[0], _TIMED_UPDATES, self.start, scratch)
            arguments += ["--no-save", "--save-interval-updates", "0", "--log-interval", "10"]
            arguments += ["--validate-interval-updates", "0"]
            for _ in train_with_fairseq(arguments, scratch / "log"):
                times.append(time.monotonic())
        if len(times) < 4:
            raise InputError("These options stop or silence the timing run. Pass --updates.")
        each = (times[2] - times[0]) / 20
        start_up, validation = times[0] - began - 10 * each, times[-1] - times[2]
        left = (
            60 * minutes
            - (time.monotonic() - began)
            - len(self.stages) * (start_up + 10 * validation)
        )
        slower = 1 + sum(self._usual_lengths[1:]) / sum(self._usual_lengths) / 3
        return max(_LEAST_UPDATES, int(0.97 * left / (each * slower)))
