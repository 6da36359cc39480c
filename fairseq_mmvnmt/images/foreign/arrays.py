"""An array in a file, of which a slab can be read without mapping or loading the rest."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError


class StoredArray(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def slab(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        """Places `start` to `stop` of one axis, and all of the others."""
        ...


@dataclass(frozen=True)
class RawArray:
    """Numbers that lie in one piece. Mapping them would count against the process's memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    column_major: bool = False

    def __post_init__(self) -> None:
        if self.dtype.kind not in "fiu":
            raise InputError(f"{self.path} holds {self.dtype}, and features must be numbers.")
        if self.offset + math.prod(self.shape) * self.dtype.itemsize > self.path.stat().st_size:
            raise InputError(f"{self.path} is cut off: it is too short for shape {self.shape}.")

    def slab(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        shape = list(self.shape)
        if self.column_major:
            shape, axis = shape[::-1], len(shape) - 1 - axis
        length, shape[axis] = shape[axis], stop - start
        stride = math.prod(shape[axis + 1 :]) * self.dtype.itemsize
        slab = np.empty(shape, self.dtype)
        with self.path.open("rb") as file:
            for number, run in enumerate(slab.reshape(math.prod(shape[:axis]), -1)):
                file.seek(self.offset + (number * length + start) * stride)
                file.readinto(run.view(np.uint8).data)
        return slab.T if self.column_major else slab
