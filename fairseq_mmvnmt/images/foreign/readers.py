"""The arrays in a `.npy`, HDF5, MATLAB 5 or torch file, told apart by their content."""

import importlib
import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.foreign.arrays import MappedArray, StoredArray
from fairseq_mmvnmt.images.hdf5 import open_hdf5, own_dataset

_USUAL_KEYS = ("feats", "global_feats", "features")


def stored_arrays(path: Path) -> Mapping[str, StoredArray]:
    """By key, which is "" in a format that holds one array."""
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith(b"\x93NUMPY"):
        return {"": npy_array(path)}
    if h5py.is_hdf5(path):  # MATLAB 7.3 and PyTables too
        hdf5 = open_hdf5(path)
        names = [n for n in hdf5 if isinstance(hdf5.get(n, getlink=True), h5py.HardLink)]
        datasets = [name for name in names if isinstance(hdf5[name], h5py.Dataset)]
        return {name: _Hdf5Array(own_dataset(hdf5, name)) for name in datasets}
    if start == b"MATLAB 5.0":
        return _matlab_arrays(path)
    if start.startswith(b"PK"):
        return {"": _torch_array(path)}
    raise InputError(
        f"{path} is not a .npy, HDF5, MATLAB 5 or torch file. If torch before 1.6 wrote it, "
        "load it and save it again."
    )


def choose_array(path: Path, arrays: Mapping[str, StoredArray], key: str | None) -> StoredArray:
    if "" in arrays:
        return arrays[""]
    keys = [key] if key else [name for name in _USUAL_KEYS if name in arrays] or list(arrays)
    if len(keys) != 1 or keys[0] not in arrays:
        held = ", ".join(f"{name!r} {array.shape}" for name, array in arrays.items())
        raise InputError(f"{path} holds {held or 'no array'}. Name the features with --key.")
    return arrays[keys[0]]


def npy_array(path: Path) -> MappedArray:
    try:
        return MappedArray(partial(np.lib.format.open_memmap, path, "r"))
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy array of numbers: {error}") from None


def _matlab_arrays(path: Path) -> dict[str, MappedArray]:
    """The real matrices, by name. SciPy loads them whole."""
    from scipy.io import matlab

    try:
        variables = matlab.loadmat(str(path), appendmat=False)
    except (matlab.MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is not a whole MATLAB file: {error}") from None
    return {
        name: MappedArray(matrix.view)
        for name, matrix in variables.items()
        if isinstance(matrix, np.ndarray) and matrix.dtype.kind in "fiu"
    }


@dataclass(frozen=True)
class _Hdf5Array:
    dataset: h5py.Dataset

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.dataset.dtype

    def slab(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        setup = self.dataset.id.get_create_plist()
        filters = (setup.get_filter(i)[0] for i in range(setup.get_nfilters()))
        if not all(map(h5py.h5z.filter_avail, filters)):  # such as PyTables' Blosc
            with needs_image_extra():
                importlib.import_module("hdf5plugin")
        try:
            return self.dataset[(slice(None),) * axis + (slice(start, stop),)]
        except OSError as error:
            raise InputError(f"{self.dataset.file.filename} cannot be read: {error}") from None


def _torch_array(path: Path) -> MappedArray:
    """With fake tensors, torch reads no numbers and says where in the file they lie.

    `torch.load(mmap=True)` maps a file for writing, and Linux refuses that for a file larger
    than memory, such as fairseq_mmt's 51 GB.
    """
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode

    try:
        with FakeTensorMode():
            tensor = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        tensor = None
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{path} is not one whole tensor saved by torch.")
    dtypes = {torch.float16: "<f2", torch.float32: "<f4", torch.float64: "<f8"}
    if tensor.dtype not in dtypes or not tensor.is_contiguous():
        raise InputError(f"{path} cannot be streamed. Save `tensor.float().contiguous()` instead.")
    storage: Any = tensor.untyped_storage()
    offset = storage._checkpoint_offset + tensor.storage_offset() * tensor.element_size()
    shape = tuple(tensor.shape)
    try:
        return MappedArray(lambda: np.memmap(path, dtypes[tensor.dtype], "r", offset, shape))
    except ValueError:
        raise InputError(f"{path} is cut off: it is too short for shape {shape}.") from None
