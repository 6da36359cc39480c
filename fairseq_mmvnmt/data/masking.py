"""Hiding source words, so that a model has a reason to look at the image.

A hidden word becomes one `<unk>` however many subwords it had, as in Caglayan et al. (2019).
"""

import random
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.vocabulary import EOS, PAD, UNK, Vocabulary
from fairseq_mmvnmt.text.word_lists import read_word_list, word_key

NO_MASK = "none"


def self_contained(spec: str) -> str:
    """`words:FILE` as `list:WORD,WORD`, which a checkpoint can hold; any other as it is."""
    if not spec.startswith("words:"):
        return spec
    path = Path(spec.removeprefix("words:"))
    if not path.is_file():
        raise InputError(f"--source-mask needs the word list {path}, which does not exist.")
    return "list:" + ",".join(quote(word, safe="") for word in sorted(read_word_list(path)))


class SourceMask:
    def __init__(self, spec: str, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._keep, self._rate, self._listed = None, 0.0, set()
        kind, _, value = spec.partition(":")
        if kind == "first" and re.fullmatch(r"[0-9]{1,9}", value):
            self._keep = int(value)
        elif kind == "random" and re.fullmatch(r"0?\.[0-9]+|[01](\.0*)?", value):
            self._rate = float(value)
        elif kind == "list" and value:
            self._listed = {word_key(unquote(word)) for word in value.split(",")}
        else:
            raise InputError(
                "--source-mask must be first:K, random:P with P from 0 to 1, words:FILE, "
                f"list:WORD,WORD or none, not {spec!r}."
            )

    def __call__(self, sentence: list[int], seed: int, update: int) -> list[int]:
        """As many tokens: a hidden word's first becomes `<unk>`, and its others padding.

        `sentence` may itself be padded. Its draws do not depend on its batch.
        """
        places = [place for place, token in enumerate(sentence) if token not in (PAD, EOS)]
        tokens, masked = [sentence[place] for place in places], sentence.copy()
        draws = random.Random(repr((seed, update, tokens))) if self._rate else None
        start = places[0] if places else 0
        for number, word in enumerate(self._vocabulary.words(tokens)):
            if (
                (self._keep is not None and number >= self._keep)
                or (draws and draws.random() < self._rate)
                or (self._listed and word_key(self._vocabulary.text(word).strip()) in self._listed)
            ):
                masked[start : start + len(word)] = [UNK] + [PAD] * (len(word) - 1)
            start += len(word)
        return masked

    def check_list_matches(self, sentences: Iterable[list[int]], name: object) -> None:
        if self._listed and all(self(tokens, 0, 0) == tokens for tokens in sentences):
            raise InputError(
                f"--source-mask hides nothing: none of its words, such as {min(self._listed)!r}, "
                f"is in {name}."
            )
