"""The sentences that a data folder holds, whether `mmvnmt prepare` or fairseq wrote it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.data.binarize import read_side
from fairseq_mmvnmt.data.codec import Codec, Tokens
from fairseq_mmvnmt.data.folder import FolderRecord, read_casings
from fairseq_mmvnmt.data.side import Side
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.vocabulary import Vocabulary

_OLDER_LAYOUT = b"TNTIDX"


def find_prefix(folder: Path, split: str, language: str, other: str) -> Path | None:
    """A folder serves both directions."""
    pairs = f"{language}-{other}", f"{other}-{language}"
    prefixes = (folder / f"{split}.{pair}.{language}" for pair in pairs)
    return next((prefix for prefix in prefixes if Path(f"{prefix}.idx").exists()), None)


def stored_side(prefix: Path, vocabulary: Vocabulary, name: Path) -> Side:
    """`name` is the file that messages should name."""
    index = Path(f"{prefix}.idx")
    older = index.exists() and np.fromfile(index, "S6", 1).tolist() == [_OLDER_LAYOUT]
    side = (_read_older_side if older else read_side)(prefix, vocabulary.symbols, name)
    if side.tokens.max() >= len(vocabulary):
        raise InputError(f"{prefix}.bin was made with a larger dictionary than this folder's.")
    return side


def _read_older_side(prefix: Path, symbols: Sequence[str], name: Path) -> Side:
    from fairseq.data.indexed_dataset import IndexedDataset

    dataset = IndexedDataset(str(prefix))
    tokens = np.fromfile(f"{prefix}.bin", dataset.dtype) - 1  # which counts from 1
    if len(tokens) != dataset.sizes.sum():
        raise InputError(f"{prefix}.bin is cut off.")
    return Side(name, tokens, dataset.sizes.astype(np.int32), symbols)


def stored_sentences(
    folder: Path, split: str, codec: Codec, other: str, most: int | None = None
) -> list[Tokens]:
    """As `codec`'s tokens, which may not be the folder's. Above `most`, they are thinned evenly."""
    if (prefix := find_prefix(folder, split, codec.language, other)) is None:
        raise InputError(f"{folder} has no split named {split!r} in {codec.language}.")
    vocabulary = Vocabulary.read(folder / f"dict.{codec.language}.txt")
    sentences = stored_side(prefix, vocabulary, prefix).spread(most)
    if vocabulary.hash == codec.vocabulary.hash:
        return sentences
    lines = map(vocabulary.text, sentences)
    if (record := FolderRecord.read(folder)) and record.case_marks:
        lines = map(read_casings(folder)[codec.language].restore, lines)
    return codec.encode(list(lines))
