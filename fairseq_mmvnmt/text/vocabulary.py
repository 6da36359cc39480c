"""A model's symbols, numbered as in a fairseq dictionary."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.subwords import SPACE, join_pieces, subword_scheme

BOS, PAD, EOS, UNK = range(4)
_SPECIAL = "<s>", "<pad>", "</s>", "<unk>"


class Vocabulary:
    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self.scheme = subword_scheme(self.symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @staticmethod
    def read(path: Path) -> "Vocabulary":
        """From fairseq's `dict.LANG.txt`, in which a count follows each symbol."""
        if not path.is_file():
            raise InputError(f"{path} does not exist. Check the data folder, -s and -t.")
        symbols = list(_SPECIAL)
        with path.open(encoding="utf-8", errors="replace") as file:
            for number, line in enumerate(file, 1):
                entry = line.rstrip().removesuffix(" #fairseq:overwrite")
                symbol, _, count = entry.rpartition(" ")
                if not (symbol and count.lstrip("-").isdecimal()):
                    raise InputError(f"{path}:{number}: expected a symbol, a space and a count.")
                symbols.append(symbol)
        return Vocabulary(symbols)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256("\n".join(self.symbols).encode()).hexdigest()

    def numbers(self, symbols: Iterable[str]) -> list[int]:
        return [self._numbers.get(symbol, UNK) for symbol in symbols]

    def text(self, tokens: Iterable[int], unknown: str = "<unk>") -> str:
        """What the tokens spell, with their subwords joined."""
        in_pieces = self.scheme == "sentencepiece"
        spelt = [
            SPACE * in_pieces + unknown if token == UNK else self.symbols[token]
            for token in tokens
            if token not in (BOS, PAD, EOS)
        ]
        if in_pieces:
            return join_pieces(spelt)
        line = " ".join(spelt)
        return f"{line} ".replace("@@ ", "").rstrip() if self.scheme else line

    def words(self, tokens: list[int]) -> Iterator[list[int]]:
        """The tokens of each word of a sentence that has no padding and no end."""
        symbols, word = self.symbols, tokens[:1]
        for token in tokens[1:]:
            if self.scheme == "sentencepiece":
                # A bare space is also how a doubled space is spelt.
                continues = not symbols[token].startswith(SPACE) or symbols[word[-1]] == SPACE
            else:
                continues = self.scheme is not None and symbols[word[-1]].endswith("@@")
            if not continues:
                yield word
                word = []
            word.append(token)
        if word:
            yield word

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}
