"""Running one of fairseq's commands with this plugin, from any folder and any kind of install."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from fairseq_mmvnmt.errors import InputError

PLUGIN = Path(__file__).resolve().parents[1]
_PR_SET_PDEATHSIG = 1  # from prctl.h
_FIGURES = re.compile(r"\| (train_inner|valid) \| (\{.*\})")


def fairseq_program(name: str) -> list[str]:
    """How to start fairseq-NAME. Its script may not be on the PATH."""
    if not ((package := find_spec("fairseq_cli")) and package.submodule_search_locations):
        raise InputError("fairseq is not installed. `mmvnmt doctor` says how to mend that.")
    return [sys.executable, str(Path(package.submodule_search_locations[0], f"{name}.py"))]


def fairseq_environment() -> dict[str, str]:
    """A user's own `--user-dir` must find this copy of the plugin, even if it is not installed."""
    search_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if PLUGIN.parent.name not in ("site-packages", "dist-packages"):
        search_path.append(str(PLUGIN.parent))
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "PYTHONUTF8": "1",
    }


def train_with_fairseq(arguments: Sequence[str], log: Path) -> Iterator[dict[str, float]]:
    """Yields the figures of each line of its log, which it appends to `log`."""
    last_lines: deque[str] = deque(maxlen=12)
    with (
        log.open("a", encoding="utf-8", buffering=1) as saved,
        subprocess.Popen(
            [*fairseq_program("train"), *arguments],
            env=fairseq_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                saved.write(line)
                last_lines.append(line[:500])
                if found := _FIGURES.search(line):
                    yield _numbers(json.loads(found[2]))
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        ending = "".join(last_lines)
        if own := re.search(r"^(?:\S+: )?error: (.*)", ending, re.MULTILINE | re.DOTALL):
            raise InputError(own[1])
        raise InputError(f"fairseq-train failed. {log} ends:\n{ending}")


def _numbers(figures: dict[str, object]) -> dict[str, float]:
    numbers = {}
    for name, value in figures.items():
        with suppress(ValueError):
            numbers[name] = float(str(value))
    return numbers


def _end_with_parent() -> None:
    """Or else a killed `mmvnmt train` would leave it writing checkpoints beside the rerun's."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
