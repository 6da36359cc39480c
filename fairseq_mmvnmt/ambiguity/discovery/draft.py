"""A first table for hiding which of some source words a sentence has."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from fairseq_mmvnmt.ambiguity.discovery.corpus import NO_WORD, LinkedCorpus, Numbers
from fairseq_mmvnmt.ambiguity.table import VERSION
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.words import words_of

_MOST_CUES = 10
_LEAST_CUED = 10  # sentences
_CUE_ODDS = 8  # how much oftener a cue comes with its reading than with any other


def draft_table(
    corpus: LinkedCorpus, languages: Sequence[str], given: Sequence[str]
) -> Iterator[str]:
    """Each of the `given` source words is a reading."""
    words = list(dict.fromkeys(_number(corpus, word) for word in given))
    if len(words) < 2:
        raise InputError("A distinction needs two different words or more.")
    sources = [corpus.source_words[word] for word in words]
    targets = [corpus.target_words[corpus.usual_translation(word)] for word in words]
    yield "# A draft by `mmvnmt distinctions`, in lower case. Mend it with docs/ambiguity.md: give"
    yield "# the phrases their capitals, articles and other forms, and keep only true cues."
    yield f"version = {VERSION}"
    yield f"languages = {_toml(list(languages))}"
    for source, target, cues in zip(sources, targets, _cues(corpus, words), strict=True):
        yield from ("", f"[readings.{_toml(source)}]", f"source = {_toml([source])}")
        yield f"target = {_toml([target])}"
        yield f"cues = {_toml([corpus.source_words[cue] for cue in cues])}"
    yield from ("", "[words]  # in place of this one, list real words that leave the reading open")
    yield f"{_toml('-'.join(sources))} = {_toml(targets)}"


def _number(corpus: LinkedCorpus, word: str) -> int:
    plain = "".join(words_of(word))
    number = corpus.source_words.index(plain) if plain in corpus.source_words else NO_WORD
    if number == NO_WORD or corpus.usual_translation(number) == NO_WORD:
        raise InputError(f"{word!r} is not a single source word with a translation in this corpus.")
    return number


def _cues(corpus: LinkedCorpus, words: list[int]) -> Iterator[Numbers]:
    """For each of `words`, the commonest others that all but give it away."""
    named = corpus.bags[:, words].toarray()
    alone = named * (named.sum(1, keepdims=True) == 1)
    counts = (corpus.bags.T @ alone).T  # (readings, words)
    counts[:, words] = 0
    shares = (counts + 1) / (alone.sum(0)[:, None] + 1)
    for reading, own in enumerate(counts):
        telling = shares[reading] >= _CUE_ODDS * np.delete(shares, reading, 0).max(0)
        cues = np.flatnonzero(telling & (own >= _LEAST_CUED))
        yield cues[np.argsort(-own[cues], kind="stable")[:_MOST_CUES]]


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
