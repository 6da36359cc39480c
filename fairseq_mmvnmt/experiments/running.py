"""Runs the stale stages of a plan, several at once, or says which they are."""

import fcntl
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.records import Record, Records
from fairseq_mmvnmt.experiments.slots import Slot
from fairseq_mmvnmt.experiments.stage import LOG, Job, Plan, Stage, words_of
from fairseq_mmvnmt.training.fairseq_process import fairseq_environment

_QUIET = 60  # seconds, after which each job's latest progress is shown


def dry_run(plan: Plan) -> Iterator[str]:
    records, stale = Records(plan), set()
    for stage in plan.stages.values():
        waits_for = [need for need in plan.needs(stage) if need.folder in stale]
        if not waits_for:
            reason = records.why_stale(stage)
        elif Record.read(stage.folder):
            reason = f"may be changed by {plan.name(waits_for[0])}"
        else:
            reason = "new"
        if reason:
            stale.add(stage.folder)
            yield f"{plan.name(stage)}: {reason}"
            if command := stage.inputs.get("command"):
                yield f"    mmvnmt {shlex.join(words_of(command, stage.folder, plan.work))}"
    yield f"{len(stale):,} of {len(plan.stages):,} stages to run"


@contextmanager
def sole_run(work: Path) -> Iterator[int]:
    """A lock on `work`, as a descriptor that jobs inherit."""
    work.mkdir(parents=True, exist_ok=True)
    with (work / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say(f"waiting for another run in {work}, or for the jobs that a killed one left")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


class Runner:
    """A stage that fails holds up only those that depend on it."""

    def __init__(self, plan: Plan, make_slots: Callable[[], Sequence[Slot]], lock: int) -> None:
        self._plan, self._records, self._lock = plan, Records(plan), lock
        self._make_slots = make_slots  # it is slow, and a finished experiment needs none
        self._free: list[Slot] | None = None
        self._waiting = {s.folder: {n.folder for n in plan.needs(s)} for s in plan.stages.values()}
        self._ready: list[Stage] = []
        self._running: dict[Future[None], tuple[Stage, Job, Slot, float]] = {}
        self._done: set[Path] = set()
        self._failures: list[str] = []

    def run(self) -> None:
        with ThreadPoolExecutor(len(self._plan.stages)) as threads:
            try:
                while self._find_ready() or self._running:
                    self._start(threads)
                    self._collect()
            finally:
                for _, job, _, _ in self._running.values():
                    job.stop()
                self._records.hashes.save()
        if self._failures:
            held_up = f"{len(self._waiting):,} more stages wait for that. " * bool(self._waiting)
            raise InputError("\n".join([*self._failures, f"{held_up}A rerun goes on from here."]))

    def _find_ready(self) -> bool:
        for folder, needs in list(self._waiting.items()):
            if needs <= self._done:
                del self._waiting[folder]
                if self._records.why_stale(stage := self._plan.stages[folder]):
                    self._ready.append(stage)
                else:
                    self._done.add(folder)
        return bool(self._ready)

    def _start(self, threads: ThreadPoolExecutor) -> None:
        if self._free is None:
            self._free = list(self._make_slots())
            each = self._free[0]["OMP_NUM_THREADS"]
            _say(f"jobs at once: {len(self._free)}; threads for each: {each}")
        self._ready.sort(key=lambda stage: not stage.resumes)  # long ones first
        while self._ready and self._free:
            stage, slot = self._ready.pop(0), self._free.pop(0)
            self._records.begin(stage)
            job = Job(stage.folder, self._plan.work, fairseq_environment() | slot, self._lock)
            self._report(stage, "started")
            future = threads.submit(stage.action, job, **stage.inputs)
            self._running[future] = stage, job, slot, time.monotonic()

    def _collect(self) -> None:
        ended, _ = wait(self._running, _QUIET, FIRST_COMPLETED)
        for stage, _, _, _ in () if ended else self._running.values():
            self._report(stage, _latest_line(stage.folder / LOG))
        for future in ended:
            stage, _, slot, began = self._running.pop(future)
            assert self._free is not None
            self._free.append(slot)
            try:
                future.result()
            except (InputError, OSError) as error:
                self._failures.append(f"{stage.folder} failed: {error}")
                self._report(stage, f"failed: {error}")
            else:
                self._records.finish(stage)
                self._done.add(stage.folder)
                self._report(stage, f"done in {time.monotonic() - began:,.0f} s")

    def _report(self, stage: Stage, news: str) -> None:
        _say(f"[{len(self._done)}/{len(self._plan.stages)}] {self._plan.name(stage)}: {news}")


def _latest_line(log: Path) -> str:
    lines = log.read_bytes().strip().splitlines() if log.exists() else []
    return lines[-1].decode(errors="replace")[:120] if lines else "running"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
