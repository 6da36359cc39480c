"""An array in a file, which is read a slab at a time."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class StoredArray(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def slab(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        """Places `start` to `stop` of one axis, and all of the others."""
        ...


class MappedArray:
    """Maps its file afresh for each slab, as pages count against memory while they are mapped."""

    def __init__(self, mapping: Callable[[], NDArray[Any]]) -> None:
        self._mapping = mapping
        array = mapping()
        self.shape, self.dtype = array.shape, array.dtype

    def slab(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        return np.asarray(self._mapping())[(slice(None),) * axis + (slice(start, stop),)]
