"""A parallel corpus as its source words, each with its context and its translation."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import UNSPACED_LETTER, form_of
from fairseq_mmvnmt.text.word_links import link_words
from fairseq_mmvnmt.text.words import words_of

Numbers = NDArray[np.int64]

MAX_WORDS = 100  # in a sentence, as linking takes time with their square
NO_WORD = 0  # the number of "", which stands past a sentence's ends and for no translation
_NEIGHBOURS = -2, -1, 1, 2


class LinkedCorpus:
    """A token is one occurrence of a source word. Tokens are numbered through the corpus."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        pairs = list(zip(_split(sources), _split(targets), strict=True))
        pairs = [p if all(0 < len(side) <= MAX_WORDS for side in p) else ([], []) for p in pairs]
        if not any(source for source, _ in pairs):
            raise InputError(f"No pair has from 1 to {MAX_WORDS} words on each side.")
        links = link_words(*zip(*pairs, strict=True))
        self.source_words, self.word = _numbered([word for source, _ in pairs for word in source])
        self.target_words, self.translation = _numbered(
            [
                target[linked[place]] if place in linked else ""
                for (source, target), linked in zip(pairs, links, strict=True)
                for place in range(len(source))
            ]
        )
        self.sentence = np.arange(len(pairs)).repeat([len(source) for source, _ in pairs])
        self.bags = self._marks(self.sentence, self.word, len(pairs)).sign()  # (sentences, words)
        ends = np.bincount(self.word).cumsum()
        self.tokens_of = np.split(np.argsort(self.word, kind="stable"), ends[:-1])  # each word's

    def neighbours(self, tokens: Numbers, offset: int) -> Numbers:
        """The word that stands so far from each token."""
        places = (tokens + offset).clip(0, len(self.word) - 1)
        inside = (places == tokens + offset) & (self.sentence[places] == self.sentence[tokens])
        return np.where(inside, self.word[places], NO_WORD)

    def contexts(self, tokens: Numbers) -> sparse.csr_matrix:
        """(tokens, features): the other words of each one's sentence, and its neighbours."""
        rows, others = np.arange(len(tokens)), np.ones(len(self.source_words), np.float32)
        others[self.word[tokens]] = 0
        near = (self._marks(rows, self.neighbours(tokens, n), len(rows)) for n in _NEIGHBOURS)
        bags = self.bags[self.sentence[tokens]].multiply(others)
        return sparse.hstack([bags, *near], "csr")

    def usual_translation(self, word: int) -> int:
        counts = np.bincount(self.translation[self.tokens_of[word]])
        counts[NO_WORD] = 0
        return int(counts.argmax())

    def _marks(self, rows: Numbers, words: Numbers, height: int) -> sparse.csr_matrix:
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_matrix((ones, (rows, words)), (height, len(self.source_words)))


def _split(lines: Sequence[str]) -> Iterator[list[str]]:
    """Japanese, Chinese or Thai that the user has split into words keeps those words."""
    spaced = form_of(lines).spaced is not False
    for line in lines:
        if spaced and UNSPACED_LETTER.search(line):
            yield [word for part in line.split() if (word := "".join(words_of(part)))]
        else:
            yield words_of(line)


def _numbered(words: list[str]) -> tuple[list[str], Numbers]:
    """The distinct words, and each one's place among them."""
    numbers = {"": NO_WORD}
    found = np.array([numbers.setdefault(word, len(numbers)) for word in words])
    return list(numbers), found
