"""Output that appears as it is made, and that outlives an interrupted command."""

import itertools
import json
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import open_for_writing

logger = logging.getLogger(__name__)

# From the number of sentences that are done already, each further chunk's size and its lines.
Chunks = Callable[[int], Iterable[tuple[int, list[str]]]]


def print_chunks(chunks: Chunks) -> None:
    for _, lines in chunks(0):
        sys.stdout.buffer.write(_as_bytes(lines))
        sys.stdout.flush()


def write_chunks(
    chunks: Chunks, path: Path, overwrite: bool, job: Callable[[], str | None]
) -> None:
    """Until the end, the lines are in `path`.partial. A rerun of the same `job` goes on there."""
    partial, progress = Path(f"{path}.partial"), Path(f"{path}.partial.json")
    with new_file(path, overwrite) as whole:
        name = job()
        done, size = _progress(progress, partial, name)
        if done:
            logger.info(f"resuming: {done:,} sentences are done")
        elif partial.exists() and partial.stat().st_size and not overwrite:
            raise InputError(
                f"{partial} holds lines from a stopped run that cannot be resumed with this "
                "input and these options. Move it away, or pass --overwrite."
            )
        made = iter(chunks(done))
        first = list(itertools.islice(made, 1))  # if the input is faulty, nothing is touched
        try:
            with partial.open("ab") as file:
                file.truncate(size)  # a kill may have cut a chunk short
                for count, lines in itertools.chain(first, made):
                    size += file.write(_as_bytes(lines))
                    file.flush()
                    done += count
                    progress.write_text(json.dumps({"job": name, "done": done, "bytes": size}))
        except BaseException:
            if done:
                logger.warning(f"the first {done:,} sentences are kept in {partial}")
            raise
        with partial.open(encoding="utf-8", newline="\n") as kept, open_for_writing(whole) as file:
            file.writelines(kept)
    partial.unlink(missing_ok=True)
    progress.unlink(missing_ok=True)


def _progress(progress: Path, partial: Path, job: str | None) -> tuple[int, int]:
    """The sentences and the bytes that an earlier run of this job left."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads(progress.read_bytes())
        if job and saved["job"] == job and saved["bytes"] <= partial.stat().st_size:
            return saved["done"], saved["bytes"]
    return 0, 0


def _as_bytes(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
