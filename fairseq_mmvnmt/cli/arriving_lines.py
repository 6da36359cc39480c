"""Standard input in batches that never wait for more than has come."""

import os
import queue
import stat
import sys
import threading
from collections.abc import Iterator

from fairseq_mmvnmt.text.lines import STDIN, read_lines

_PATIENCE = 0.05  # seconds for the next line to join a batch


def stdin_is_a_stream() -> bool:
    """A terminal or a pipe, whose writer may be waiting for an answer."""
    try:
        return not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:  # an object in its place
        return False


def arriving_lines(most: int) -> Iterator[list[str]]:
    arrived: queue.Queue[str | Exception | None] = queue.Queue(2 * most)
    # Python could not end while a thread waits on its own buffer of standard input.
    stream = os.fdopen(os.dup(sys.stdin.fileno()), "rb")

    def read() -> None:
        try:
            for line in read_lines(STDIN, stream):
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[str] = []
    while True:
        try:
            item = arrived.get(timeout=_PATIENCE if batch else None)
        except queue.Empty:
            yield batch
            batch = []
            continue
        if not isinstance(item, str):
            break
        batch.append(item)
        if len(batch) == most:
            yield batch
            batch = []
    if batch:
        yield batch
    if item is not None:
        raise item
