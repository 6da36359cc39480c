"""Sentences as fairseq's binary datasets, and subwords as its dictionary."""

import itertools
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.data.side import Side
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import write_lines
from fairseq_mmvnmt.text.subwords import SPECIAL_PIECES, Subwords
from fairseq_mmvnmt.text.vocabulary import EOS

_LINES_AT_ONCE = 10_000

# An index is this header, each sentence's size (int32), and each one's first byte (int64).
_HEADER = struct.Struct("<9sQBQ")  # magic, version, the code of the tokens' type, sentences
_MAGIC = b"MMIDIDX\0\0"
_TYPES = {1: "u1", 2: "i1", 3: "i2", 4: "i4", 5: "i8", 8: "u2", 9: "u4", 10: "u8"}


def binarize(lines: Iterable[str], subwords: Subwords, prefix: Path) -> None:
    """Write PREFIX.bin and PREFIX.idx, as fairseq would, but without the seconds of its import."""
    code = 8 if len(subwords.pieces) < 65_500 else 9
    dtype = np.dtype(_TYPES[code])
    sizes: list[int] = []
    lines = iter(lines)
    with open(f"{prefix}.bin", "wb") as file:
        while chunk := list(itertools.islice(lines, _LINES_AT_ONCE)):
            sentences = [[*ids, EOS] for ids in subwords.encode(chunk)]
            sizes += map(len, sentences)
            file.write(np.fromiter(itertools.chain.from_iterable(sentences), dtype).tobytes())
    _write_index(prefix, code, np.array(sizes, np.int32))


def keep_sentences(prefix: Path, kept: NDArray[np.bool_]) -> None:
    """Rewrite a dataset with only the sentences that `kept` marks."""
    code, sizes = _read_index(prefix)
    tokens = np.fromfile(f"{prefix}.bin", _TYPES[code])[kept.repeat(sizes)]
    Path(f"{prefix}.bin").write_bytes(tokens.data)
    _write_index(prefix, code, sizes[kept])


def read_side(prefix: Path, symbols: Sequence[str], name: Path) -> Side:
    """A dataset in fairseq's default layout, mapped and not loaded."""
    try:
        code, sizes = _read_index(prefix)
        tokens: NDArray[Any] = np.memmap(f"{prefix}.bin", _TYPES[code], "r", shape=int(sizes.sum()))
    except (KeyError, OSError, ValueError, struct.error):
        raise InputError(f"{prefix}.idx or {prefix}.bin is missing or cut off.") from None
    return Side(name, np.asarray(tokens), sizes, symbols)


def write_dictionary(path: Path, subwords: Subwords, counts: NDArray[np.int64]) -> None:
    """Pieces keep their SentencePiece numbers; fairseq supplies the special ones itself."""
    entries = list(zip(subwords.pieces, counts, strict=True))[SPECIAL_PIECES:]
    write_lines(path, (f"{piece} {count}" for piece, count in entries))


def _write_index(prefix: Path, code: int, sizes: NDArray[np.int32]) -> None:
    places = (sizes.cumsum(dtype=np.int64) - sizes) * np.dtype(_TYPES[code]).itemsize
    header = _HEADER.pack(_MAGIC, 1, code, len(sizes))
    Path(f"{prefix}.idx").write_bytes(header + sizes.tobytes() + places.tobytes())


def _read_index(prefix: Path) -> tuple[int, NDArray[np.int32]]:
    index = Path(f"{prefix}.idx").read_bytes()
    magic, _, code, count = _HEADER.unpack_from(index)
    if magic != _MAGIC or len(index) != _HEADER.size + 12 * count:
        raise ValueError("not a whole index")
    return code, np.frombuffer(index, np.int32, count, _HEADER.size).copy()
