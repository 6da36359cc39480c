"""One language of one split, as the numbered tokens that a model is given."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.text.subwords import SPACE, join_pieces

_LINES_AT_ONCE = 4096


@dataclass(frozen=True)
class Side:
    name: Path  # the file that a message should name
    tokens: NDArray[Any]  # every sentence's, one after another
    sizes: NDArray[np.int32]  # (sentences,) each with its end of sentence
    symbols: Sequence[str]  # the dictionary

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        """(sentences + 1,) where each sentence begins in `tokens`, and where the last ends."""
        return np.concatenate([[0], self.sizes.cumsum(dtype=np.int64)])

    @cached_property
    def lengths(self) -> NDArray[np.int32]:
        """(sentences,) in characters, without spaces. A byte counts as a character."""
        widths = np.array(
            [1 if s.startswith("<0x") else len(s.strip(SPACE)) for s in self.symbols], np.int32
        )
        widths[self.symbols.index("</s>")] = 0
        parts = [np.add.reduceat(widths.take(tokens), starts) for tokens, starts in self._chunks()]
        return np.concatenate(parts, dtype=np.int32)

    @cached_property
    def digests(self) -> NDArray[np.int64]:
        """(sentences,) equal for equal sentences, under any dictionary, within this process."""
        hashes = np.fromiter(map(hash, self.symbols), np.int64)
        weights = np.random.default_rng(0).integers(2**63, size=self.sizes.max()) | 1
        parts = []
        for tokens, starts in self._chunks():
            places = np.arange(len(tokens)) - starts.repeat(np.diff(starts, append=len(tokens)))
            parts.append(np.add.reduceat(hashes.take(tokens) * weights.take(places), starts))
        return np.concatenate(parts)

    def text(self, start: int, stop: int) -> list[str]:
        """Some sentences' tokens, joined."""
        return [
            join_pieces(self.symbols[token] for token in self.tokens[first : end - 1].tolist())
            for first, end in itertools.pairwise(self.bounds[start : stop + 1].tolist())
        ]

    def spread(self, most: int | None = None) -> list[list[int]]:
        """The tokens of all sentences, or of at most so many at even steps."""
        step = -(-len(self) // most) if most else 1
        bounds = zip(self.bounds[:-1:step].tolist(), self.bounds[1::step].tolist(), strict=True)
        return [self.tokens[start:stop].tolist() for start, stop in bounds]

    def symbol_counts(self) -> NDArray[np.int64]:
        counts = np.zeros(len(self.symbols), np.int64)
        for tokens, _ in self._chunks():
            counts += np.bincount(tokens, minlength=len(counts))
        return counts

    def _chunks(self) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """The tokens of some sentences at a time, and where each begins among them."""
        for first in range(0, len(self), _LINES_AT_ONCE):
            bounds = self.bounds[first : first + _LINES_AT_ONCE + 1]
            yield self.tokens[bounds[0] : bounds[-1]], bounds[:-1] - bounds[0]
