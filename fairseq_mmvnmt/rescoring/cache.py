"""Remembers what models said of candidates and photographs. It holds hashes and numbers only."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fairseq_mmvnmt import __version__
from fairseq_mmvnmt.errors import InputError

_NUMBER = np.dtype("<f4")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fairseq_mmvnmt")


class Cache:
    def __init__(self, used: bool) -> None:
        self._path = cache_folder() / "rescoring-2.sqlite" if used else None

    def lookup(
        self, questions: Sequence[object], answer: Callable[[list[int]], ArrayLike]
    ) -> np.ndarray:
        """A row of numbers for each question, which counts by its `repr`.

        `answer` gets the places of the distinct questions that are new, if there are any.
        """
        keys = [hashlib.sha256(repr((__version__, q)).encode()).digest()[:16] for q in questions]
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path or ":memory:", timeout=60)) as database:
                found = _answers(database, keys, answer)
        except sqlite3.Error as error:
            raise InputError(
                f"The cache {self._path} cannot be used: {error}. Delete it, or set "
                "XDG_CACHE_HOME to another folder."
            ) from None
        rows = np.frombuffer(b"".join(map(found.__getitem__, keys)), _NUMBER)
        return rows.reshape(len(keys), -1)


def _answers(
    database: sqlite3.Connection, keys: list[bytes], answer: Callable[[list[int]], ArrayLike]
) -> dict[bytes, bytes]:
    database.execute("create table if not exists answers (key primary key, numbers) without rowid")
    places = {key: place for place, key in enumerate(keys)}
    query = "select numbers from answers where key = ?"
    found = {key: row[0] for key in places for row in database.execute(query, (key,))}
    if new := sorted(place for key, place in places.items() if key not in found):
        rows = np.asarray(answer(new), _NUMBER)
        added = {keys[place]: row.tobytes() for place, row in zip(new, rows, strict=True)}
        with database:
            database.executemany("insert or replace into answers values (?, ?)", added.items())
        found |= added
    return found
