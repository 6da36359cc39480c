"""Hiding source words, so that a model has a reason to look at the image.

A hidden word becomes one `<unk>` however many subwords it had, as in Caglayan et al. (2019).
"""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.subwords import SPACE, subword_scheme

NO_MASK = "none"


def self_contained(spec: str) -> str:
    """`words:FILE` as `list:WORD,WORD`, which a checkpoint can hold; any other as it is."""
    if not spec.startswith("words:"):
        return spec
    path = Path(spec.removeprefix("words:"))
    if not path.is_file():
        raise InputError(f"--source-mask needs the word list {path}, which does not exist.")
    words = set()
    for number, line in enumerate(read_lines(path), 1):
        if len(line.split()) > 1:
            raise InputError(f"{path}:{number}: a word list has one word a line.")
        words.update(line.split())
    if not words:
        raise InputError(f"{path} holds no words.")
    return "list:" + ",".join(quote(word, safe="") for word in sorted(words))


def _bare(word: str) -> str:
    return re.sub(r"^\W+(?=\w)|(?<=\w)\W+$", "", word.casefold())


class SourceMask:
    def __init__(self, spec: str, dictionary: Dictionary) -> None:
        self._dictionary = dictionary
        self._scheme = subword_scheme(dictionary.symbols)
        self._keep, self._rate, self._listed = None, 0.0, set()
        kind, _, value = spec.partition(":")
        if kind == "first" and re.fullmatch(r"[0-9]{1,9}", value):
            self._keep = int(value)
        elif kind == "random" and re.fullmatch(r"0?\.[0-9]+|[01](\.0*)?", value):
            self._rate = float(value)
        elif kind == "list" and value:
            self._listed = {_bare(unquote(word)) for word in value.split(",")}
        else:
            raise InputError(
                "--source-mask must be first:K, random:P with P from 0 to 1, words:FILE, "
                f"list:WORD,WORD or none, not {spec!r}."
            )

    def __call__(self, source: Tensor, seed: int, update: int) -> Tensor:
        """(batch, length) -> (batch, no longer). A sentence's draws do not depend on its batch."""
        pad, eos, unk = self._dictionary.pad(), self._dictionary.eos(), self._dictionary.unk()
        rows = []
        for padded in source.tolist():
            tokens = [token for token in padded if token not in (pad, eos)]
            draws = random.Random(repr((seed, update, tokens))) if self._rate else None
            row: list[int] = []
            for place, word in enumerate(self._words(tokens)):
                hidden = (
                    (self._keep is not None and place >= self._keep)
                    or (draws and draws.random() < self._rate)
                    or (self._listed and self._spelling(word) in self._listed)
                )
                row += [unk] if hidden else word
            rows.append([*row, eos])
        width = max(map(len, rows))
        return torch.tensor([[pad] * (width - len(row)) + row for row in rows]).to(source.device)

    def _words(self, tokens: list[int]) -> Iterator[list[int]]:
        symbols, word = self._dictionary.symbols, tokens[:1]
        for token in tokens[1:]:
            if self._scheme == "sentencepiece":
                # A bare space is also how a doubled space is spelt.
                continues = not symbols[token].startswith(SPACE) or symbols[word[-1]] == SPACE
            else:
                continues = self._scheme is not None and symbols[word[-1]].endswith("@@")
            if not continues:
                yield word
                word = []
            word.append(token)
        if word:
            yield word

    def _spelling(self, word: list[int]) -> str:
        return _bare(self._dictionary.string(word, self._scheme).strip())
