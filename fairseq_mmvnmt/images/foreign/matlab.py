"""Finds the matrices in a MATLAB 5 file. SciPy's reader can only load a matrix whole.

After a 128-byte header come elements, each a type, a size and data padded to 8 bytes. A
matrix holds four such elements: flags, dimensions, name and numbers, column by column.
"""

import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.foreign.arrays import RawArray

_MATRIX, _COMPRESSED = 14, 15
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8"}
_NUMERIC_CLASSES = range(6, 16)
_COMPLEX = 0x800
_BLOCK = 2**22


def matlab_arrays(path: Path, scratch: Path) -> dict[str, RawArray]:
    """The real matrices, by name. A compressed one is first unpacked into `scratch`."""
    arrays: dict[str, RawArray] = {}
    with path.open("rb") as file:
        order = "<" if file.read(128)[126:] == b"IM" else ">"
        try:
            while tag := file.read(8):
                kind, size = struct.unpack(f"{order}II", tag)
                start = file.tell()
                if kind == _COMPRESSED:
                    plain = scratch / f"matrix-{len(list(scratch.iterdir()))}"
                    _inflate(file, size, plain)
                    arrays |= _matrix(plain, 8, order)
                elif kind == _MATRIX:
                    arrays |= _matrix(path, start, order)
                file.seek(start + size)
        except (struct.error, zlib.error, KeyError) as error:
            raise InputError(f"{path} is not a whole MATLAB file: {error}") from None
    return arrays


def _inflate(file: BinaryIO, size: int, plain: Path) -> None:
    stream = zlib.decompressobj()
    with plain.open("wb") as output:
        while not stream.eof:
            packed = stream.unconsumed_tail
            if not packed:
                packed = file.read(min(size, _BLOCK))
                size -= len(packed)
            if not output.write(stream.decompress(packed, _BLOCK)) and not packed:
                raise zlib.error("it is cut off")


def _matrix(path: Path, start: int, order: str) -> dict[str, RawArray]:
    with path.open("rb") as file:
        file.seek(start)

        def tag() -> tuple[int, int]:
            (word,) = struct.unpack(f"{order}I", file.read(4))
            if word >> 16:  # up to four bytes of data share their tag's eight
                return word & 0xFFFF, word >> 16
            return word, struct.unpack(f"{order}I", file.read(4))[0]

        def element() -> bytes:
            data = file.read(min(tag()[1], _BLOCK))
            file.seek(-(file.tell() - start) % 8, 1)
            return data

        flags, _ = struct.unpack(f"{order}II", element())
        if flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX:
            return {}
        shape = tuple(size for (size,) in struct.iter_unpack(f"{order}I", element()))
        name = element().decode("latin-1")
        dtype = np.dtype(order + _NUMBER_TYPES[tag()[0]])
        return {name: RawArray(path, file.tell(), shape, dtype, column_major=True)}
