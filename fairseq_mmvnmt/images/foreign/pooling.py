"""Which axis of an array counts images and which features, and pooling or keeping the others.

A layout has a letter for each axis: `n` for images, `d` for features, any other to pool.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.foreign.arrays import StoredArray
from fairseq_mmvnmt.images.foreign.readers import npy_array
from fairseq_mmvnmt.images.patches import smaller_grid
from fairseq_mmvnmt.images.tables import Rows, Vectors

_BLOCK_VALUES = 2**23

# From a slab and its layout to a row for each of its images.
Reduction = Callable[[NDArray[Any], str], Vectors]


def find_layout(path: Path, shape: tuple[int, ...], images: int | None, given: str | None) -> str:
    """`given`, checked; or the one layout that fits. `images` is the length of the list."""
    if given is not None:
        if len(given) != len(shape) or given.count("n") != 1 or given.count("d") != 1:
            raise InputError(
                f"{path} has shape {shape}, so --layout needs {len(shape)} letters, with one n "
                f"and one d, not {given!r}."
            )
        options = [given]
    else:
        options = [f"n{rest}" for rest in _layouts_of_one(path, shape[1:])]
        # MATLAB reverses the axes, and a matrix may have been saved either way up.
        if path.suffix == ".mat" or (len(shape) == 2 and images is not None):
            options += [f"{rest}n" for rest in _layouts_of_one(path, shape[:-1])]
    if not options or 0 in shape:
        raise InputError(f"{path} has shape {shape}, which is not that of many images' features.")
    fitting = [layout for layout in options if images in (None, shape[layout.index("n")])]
    if not fitting:
        raise InputError(
            f"The image list has {images:,} lines but {path} has shape {shape}.\n"
            "The list must name each row, in order, and empty lines count."
        )
    if len(fitting) > 1:
        choices = " or ".join(f"--layout {layout}" for layout in fitting)
        raise InputError(
            f"{path} has shape {shape}, which is ambiguous. Pass {choices}: n marks the images, "
            "d the features, and other axes are pooled."
        )
    return fitting[0]


def _layouts_of_one(path: Path, shape: tuple[int, ...]) -> list[str]:
    """What one image's axes can mean."""
    wide = [axis for axis, size in enumerate(shape) if size > 1]
    if len(shape) == 1 or len(wide) == 1:
        return ["".join("d" if size == max(shape) else "p" for size in shape)]
    if len(shape) == 2:
        return ["pd"] if path.suffix == ".pth" else ["pd", "dp"]  # fairseq_mmt's .pth is known
    if len(shape) == 3:
        square = {"dhw": shape[1] == shape[2], "hwd": shape[0] == shape[1]}
        return [layout for layout, fits in square.items() if fits] or list(square)
    return []


def _check_numbers(path: Path, array: StoredArray) -> None:
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {array.dtype}, and features must be numbers.")


def pooled(slab: NDArray[Any], layout: str, first: bool) -> Vectors:
    """(images, width): the mean over the other axes or, for a class token, their first place."""
    slab = np.moveaxis(slab, (layout.index("n"), layout.index("d")), (0, 1))
    others = tuple(range(2, slab.ndim))
    if first or not others:
        return slab[(slice(None),) * 2 + (0,) * len(others)]
    return slab.mean(others, dtype=np.float32)


def as_patches(slab: NDArray[Any], layout: str, side: int, origin: object) -> Vectors:
    """(images, patches, width): the other axes, in their order, as one."""
    slab = np.moveaxis(slab, (layout.index("n"), layout.index("d")), (0, -1))
    places = [size for size in slab.shape[1:-1] if size > 1]
    if not places:
        raise InputError(f"{origin} has one vector for each image, and no patches to keep.")
    if side and (len(places) > 2 or places[0] != places[-1]):
        raise InputError(f"{origin} has patches of shape {places}, which are no square grid.")
    return smaller_grid(slab.reshape(len(slab), -1, slab.shape[-1]), side, origin)


class ReducedTable:
    """A `Table` over a stored array."""

    patches: "ReducedTable | None" = None

    def __init__(self, path: Path, array: StoredArray, layout: str, reduce: Reduction) -> None:
        _check_numbers(path, array)
        self.path, self._array, self._layout, self._reduce = path, array, layout, reduce
        self.shape: tuple[int, ...] = (array.shape[layout.index("n")], *self._slab(0, 1).shape[1:])
        self.dtype = array.dtype if len(layout) == 2 else np.dtype(np.float32)

    def read(self, rows: Rows) -> Vectors:
        vectors = np.empty((len(rows), *self.shape[1:]), self.dtype)
        at_once = max(1, _BLOCK_VALUES * self.shape[0] // math.prod(self._array.shape))
        done = 0
        while done < len(rows):
            near = rows[done : np.searchsorted(rows, rows[done] + at_once)]
            slab = self._slab(int(near[0]), int(near[-1]) + 1)
            vectors[done : done + len(near)] = slab[near - near[0]]
            done += len(near)
        return vectors

    def _slab(self, start: int, stop: int) -> Vectors:
        return self._reduce(self._array.slab(self._layout.index("n"), start, stop), self._layout)


class FileTable:
    """A `Table` with a `.npy` file for each row. A `layout` here has no axis for images."""

    patches: "FileTable | None" = None

    def __init__(
        self, path: Path, files: Sequence[Path], layout: str | None, reduce: Reduction
    ) -> None:
        self.path, self._files, self._reduce = path, files, reduce
        self._layout = layout and f"n{layout}"
        self.shape: tuple[int, ...] = (len(files), *self._row(files[0]).shape)
        self.dtype = np.dtype(np.float32)

    def read(self, rows: Rows) -> Vectors:
        vectors = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for place, row in enumerate(rows):
            found = self._row(file := self._files[row])
            if found.shape != self.shape[1:]:
                own, first = (
                    " by ".join(f"{n:,}" for n in s) for s in (found.shape, self.shape[1:])
                )
                raise InputError(f"{file} is {own} wide, but {self._files[0]} is {first}.")
            if not np.isfinite(found).all():
                raise InputError(f"{file} holds NaN or infinity.")
            vectors[place] = found
        return vectors

    def _row(self, file: Path) -> Vectors:
        array = npy_array(file)
        _check_numbers(file, array)
        try:
            layout = find_layout(file, (1, *array.shape), None, self._layout)
        except InputError:
            raise InputError(
                f"{file} has shape {array.shape}. Pass --layout with a letter for each axis, such "
                "as pd or dhw: d marks the features, and other axes are pooled."
            ) from None
        return self._reduce(array.slab(0, 0, array.shape[0])[None], layout)[0]
