"""Opening an HDF5 file without following it into another file."""

from pathlib import Path

import h5py

from fairseq_mmvnmt.errors import InputError


def open_hdf5(path: Path) -> h5py.File:
    if not h5py.is_hdf5(path):
        problem = "is not an HDF5 file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. `mmvnmt features` makes an images.h5.")
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def own_dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """Refuses the three ways in which HDF5 can point at another file."""
    own = isinstance(file.get(name, getlink=True), h5py.HardLink)
    found = file[name] if own else None
    if not isinstance(found, h5py.Dataset) or found.external or found.is_virtual:
        raise InputError(f"{file.filename} must hold a dataset '{name}' of its own.")
    return found
