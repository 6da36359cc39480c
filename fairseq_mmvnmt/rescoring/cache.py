"""Remembers what models said of candidates. It holds hashes and numbers, and no text."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from fairseq_mmvnmt import __version__
from fairseq_mmvnmt.errors import InputError

Values = tuple[float, float]


def default_cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "fairseq_mmvnmt", "rescoring-1.sqlite")


class Cache:
    def __init__(self, path: Path | None) -> None:
        """With no path, nothing is remembered."""
        self._path = path

    def lookup(
        self, questions: Sequence[tuple[object, ...]], answer: Callable[[list[int]], list[Values]]
    ) -> list[Values]:
        """`answer` is called with the places of the questions that are new, if there are any."""
        if self._path is None:
            return answer(list(range(len(questions))))
        keys = [hashlib.sha256(repr((__version__, q)).encode()).digest()[:16] for q in questions]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            database = sqlite3.connect(self._path, timeout=60)
            try:
                database.execute(
                    "create table if not exists answers (key primary key, a, b) without rowid"
                )
                query = "select a, b from answers where key = ?"
                found = [database.execute(query, (key,)).fetchone() for key in keys]
                if new := [place for place, values in enumerate(found) if values is None]:
                    for place, values in zip(new, answer(new), strict=True):
                        found[place] = values
                    rows = ((keys[place], *found[place]) for place in new)
                    with database:
                        database.executemany(
                            "insert or replace into answers values (?, ?, ?)", rows
                        )
                return found
            finally:
                database.close()
        except sqlite3.Error as error:
            raise InputError(
                f"The cache {self._path} cannot be used: {error}. Delete it, or pass --no-cache."
            ) from None
