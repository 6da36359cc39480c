"""Tables of image vectors, one a row, and the checks that every table passes."""

import hashlib
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.spelling import compose, folded
from fairseq_mmvnmt.text.lines import read_lines

NO_IMAGE = -1
Rows = NDArray[np.int64]
Vectors = NDArray[np.floating[Any]]

_BLOCK_VALUES = 2**22


class Table(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def read(self, rows: Rows) -> Vectors:
        """The vectors of `rows`, which must be increasing."""
        ...


@dataclass(frozen=True)
class NamedRows:
    table: Table
    rows: dict[str, int]


def check_layout(table: Table) -> None:
    if len(table.shape) != 2 or 0 in table.shape or table.dtype.kind not in "fiu":
        raise InputError(
            f"{table.path} holds {table.dtype} of shape {table.shape}. "
            "Features must be numbers of shape (images, width); pool a grid first."
        )


def common_width(tables: Sequence[Table]) -> int:
    first = tables[0]
    for table in tables:
        if table.shape[1] != first.shape[1]:
            raise InputError(
                f"{table.path} has features {table.shape[1]:,} wide, "
                f"but {first.path} has them {first.shape[1]:,} wide."
            )
    return first.shape[1]


def precision_of(shape: tuple[int, ...]) -> type[np.floating[Any]]:
    """In which one image's features of this shape are handed on. Patches are many."""
    return np.float32 if len(shape) == 1 else np.float16


def read_finite(table: Table, rows: Rows) -> Vectors:
    """`table.read`, as float32; or as float16, for a table of patches."""
    stored = table.read(rows)
    with np.errstate(over="ignore"):
        vectors = stored.astype(precision_of(table.shape[1:]), copy=False)
    finite = np.isfinite(vectors).all(tuple(range(1, vectors.ndim)))
    if not finite.all():
        fault = "NaN or infinity"
        if np.isfinite(stored[first := finite.argmin()]).all():
            fault = f"a number too large for {vectors.dtype}"
        raise InputError(f"{table.path}: row {rows[first]:,} (counting from 0) holds {fault}.")
    return vectors


def blocks(table: Table, rows: Rows) -> Iterator[tuple[slice, Vectors]]:
    """`read_finite` in pieces of bounded size, each with its place in `rows`."""
    size = max(1, _BLOCK_VALUES // math.prod(table.shape[1:]))
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        yield part, read_finite(table, rows[part])


class NpyTable:
    """A `.npy` file, mapped and never loaded whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise InputError(f"{path} is not a whole .npy array of numbers: {error}") from None
        self.shape, self.dtype = self._array.shape, self._array.dtype
        check_layout(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return NpyTable, (self.path,)

    def read(self, rows: Rows) -> Vectors:
        return np.asarray(self._array[rows])


class ArrayTable:
    """Vectors that are already in memory."""

    def __init__(self, vectors: Vectors, label: str) -> None:
        self.path, self._vectors = Path(label), vectors
        self.shape, self.dtype = vectors.shape, vectors.dtype
        check_layout(self)

    def read(self, rows: Rows) -> Vectors:
        return self._vectors[rows]


def same_image(first: Vectors, second: Vectors) -> bool:
    """Whether two vectors differ by no more than another batch or precision would make them."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    return bool(np.linalg.norm(first - second) <= 0.002 * np.linalg.norm(first))


def without_id(name: str) -> str:
    """Multi30k's MSCOCO lists put `#id` after a photograph's name."""
    return re.sub(r"#[0-9]+$", "", name)


def name_sentence_rows(table: Table, split: str, sentences: int) -> list[str]:
    """Names for a table with a row for each sentence: equal rows are one image, zeros none."""
    if table.shape[0] != sentences:
        raise InputError(
            f"{split} has {sentences:,} sentences but {table.path} has {table.shape[0]:,} rows.\n"
            "Each sentence needs one row. If rows are shared or missing, give `mmvnmt prepare` "
            "an image list and the rows' names."
        )
    return [
        hashlib.sha1(vector.tobytes()).hexdigest() if vector.any() else ""
        for _, vectors in blocks(table, np.arange(sentences))
        for vector in vectors
    ]


def first_rows(table: Table, names: Sequence[str]) -> dict[str, int]:
    """Each name's first row. Its other rows must agree, which a list out of order fails."""
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if name and (first := rows.setdefault(name, row)) != row:
            pair = (read_finite(table, np.array([one]))[0] for one in (first, row))
            if not same_image(*pair):
                raise InputError(
                    f"Lines {first + 1:,} and {row + 1:,} of the image list share the image "
                    f"{name!r}, but their rows in {table.path} differ."
                )
    return rows


def read_image_list(path: Path, split: str, sentences: int) -> list[str]:
    """The image of each sentence; an empty line means none."""
    names = [line.strip() for line in read_lines(path)]
    if not any(names[sentences:]):
        del names[sentences:]
    if len(names) != sentences:
        raise InputError(
            f"{split} has {sentences:,} sentences but {path} has {len(names):,} lines.\n"
            "An image list has one line for each sentence, empty where there is no image."
        )
    return names


def spelt_as_in(known: Collection[str], names: Sequence[str]) -> list[str]:
    """macOS may write the é of a file's name as two characters, where a list has one.

    Any other near miss is refused, since it would pass for an image that has no features.
    """
    spelt = list(names)
    unknown = [
        place
        for place, name in enumerate(names)
        if name and name not in known and without_id(name) not in known
    ]
    alike = {folded(name): name for name in known} if unknown else {}
    for place in unknown:
        if other := alike.get(folded(name := without_id(names[place]))):
            if compose(other) != compose(name):
                raise InputError(
                    f"Line {place + 1:,} of the image list names {name!r}, which the features "
                    f"spell {other!r}. Spell it so, or empty the line if it is another image."
                )
            spelt[place] = other
    return spelt


def rows_of_names(names: Sequence[str], rows: dict[str, int]) -> Rows:
    """Each name's row, or NO_IMAGE."""
    spelt = spelt_as_in(rows, names)
    found = [rows.get(name, rows.get(without_id(name), NO_IMAGE)) for name in spelt]
    return np.array(found, np.int64)


def find_rows(names: Sequence[str], rows: dict[str, int], origin: object) -> Rows:
    """`rows_of_names` for a whole list, of which some must have features."""
    found = rows_of_names(names, rows)
    if any(names) and (found == NO_IMAGE).all():
        raise InputError(
            f"None of the images in {origin} has features. It names {next(filter(None, names))!r}, "
            f"and the features' names look like {next(iter(rows), '')!r}."
        )
    return found
