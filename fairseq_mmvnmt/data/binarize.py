"""Sentences as fairseq's binary datasets, and subwords as its dictionary."""

import itertools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.text.lines import read_lines, write_lines
from fairseq_mmvnmt.text.subwords import SPECIAL_PIECES, Subwords

_EOS = 2
_LINES_AT_ONCE = 10_000


def binarize(text: Path, subwords: Subwords, prefix: Path) -> NDArray[np.int64]:
    """Write PREFIX.bin and PREFIX.idx, and return how often each piece occurs."""
    # Imported here so that a fault in the input is reported without waiting for fairseq.
    from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

    counts = np.zeros(len(subwords.pieces), np.int64)
    dtype = best_fitting_int_dtype(len(counts))
    sizes: list[int] = []
    lines = read_lines(text)
    with open(f"{prefix}.bin", "wb") as file:
        while chunk := list(itertools.islice(lines, _LINES_AT_ONCE)):
            sentences = [[*ids, _EOS] for ids in subwords.encode(chunk)]
            sizes += map(len, sentences)
            tokens = np.fromiter(itertools.chain.from_iterable(sentences), dtype)
            counts += np.bincount(tokens, minlength=len(counts))
            file.write(tokens.tobytes())
    with MMapIndexedDataset.Index.writer(f"{prefix}.idx", dtype) as index:
        index.write(sizes)
    return counts


def write_dictionary(path: Path, subwords: Subwords, counts: NDArray[np.int64]) -> None:
    """Pieces keep their SentencePiece numbers; fairseq supplies the special ones itself."""
    entries = list(zip(subwords.pieces, counts, strict=True))[SPECIAL_PIECES:]
    write_lines(path, (f"{piece} {count}" for piece, count in entries))
