"""Runs an installed command under a cap on its memory and time."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    status: int
    seconds: float
    processor_seconds: float
    megabytes: int  # the peak of resident memory
    printed: str

    def __str__(self) -> str:
        used = f"{self.seconds:.1f} s ({self.processor_seconds:.1f} s of CPU)"
        return f"exit {self.status}, {used}, {self.megabytes:,} MB"


def run_capped(line: str, folder: Path, gigabytes: float, seconds: int) -> Outcome:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 2**30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    program, *arguments = line.split()
    command, start = [str(Path(sys.executable).parent / program), *arguments], time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, preexec_fn=cap)
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        times = time.monotonic() - start, used.ru_utime + used.ru_stime
        return Outcome(child.returncode, *times, used.ru_maxrss // 1024, log.read())
