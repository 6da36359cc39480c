"""The choices between two words that are worth testing. They are picked without the features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairseq_mmvnmt.ambiguity.discovery.corpus import NO_WORD, LinkedCorpus, Numbers
from fairseq_mmvnmt.images.tables import NO_IMAGE

MIN_PHOTOGRAPHS = 5  # for each side of a choice
_LEAST_SHARE = 0.02  # of the usual translation's count; rarer rivals are mostly wrong links
_COMMON = 20  # photographs, for a word's neighbours to say what it is like
_MOST_COMPARED = 2000  # words
_NEAREST = 3


class Side(NamedTuple):
    word: int
    translation: int
    tokens: Numbers


Choice = tuple[Side, Side]


def open_choices(corpus: LinkedCorpus, photographs: Numbers) -> Iterator[Choice]:
    """A source word's usual translation, against each of its others.

    `photographs` has a number for each sentence, or NO_IMAGE.
    """
    for word, tokens in enumerate(corpus.tokens_of):
        if len(tokens) < 2 * MIN_PHOTOGRAPHS:
            continue
        translations = corpus.translation[tokens]
        found, counts = np.unique(translations[translations != NO_WORD], return_counts=True)
        enough = counts >= max(MIN_PHOTOGRAPHS, _LEAST_SHARE * counts.max(initial=0))
        ranked = found[enough][np.argsort(-counts[enough], kind="stable")].tolist()
        sides = [Side(word, one, tokens[translations == one]) for one in ranked]
        sides = [
            s for s in sides if photographs_with(corpus, s.tokens, photographs) >= MIN_PHOTOGRAPHS
        ]
        yield from ((sides[0], rival) for rival in sides[1:])


def stated_choices(corpus: LinkedCorpus, photographs: Numbers) -> Iterator[Choice]:
    """Two source words that stand between the same neighbours, and are translated differently."""
    by_count = sorted(enumerate(corpus.tokens_of), key=lambda entry: -len(entry[1]))
    sides = [
        Side(word, translation, tokens)
        for word, tokens in by_count[:_MOST_COMPARED]
        if photographs_with(corpus, tokens, photographs) >= _COMMON
        if (translation := corpus.usual_translation(word)) != NO_WORD
    ]
    if not sides:
        return
    likeness = _likeness(corpus, sides, -1) * _likeness(corpus, sides, 1)
    np.fill_diagonal(likeness, 0)
    near = (-likeness).argsort(1, kind="stable").argsort(1) < _NEAREST
    for first, second in np.argwhere(np.triu(near & near.T & (likeness > 0))):
        if sides[first].translation != sides[second].translation:
            yield sides[first], sides[second]


def photographs_with(corpus: LinkedCorpus, tokens: Numbers, photographs: Numbers) -> int:
    return len(np.setdiff1d(photographs[corpus.sentence[tokens]], NO_IMAGE))


def _likeness(corpus: LinkedCorpus, sides: list[Side], offset: int) -> np.ndarray:
    """(sides, sides): the overlap, from 0 to 1, of the words that stand at `offset` from them."""
    sizes = np.array([len(side.tokens) for side in sides])
    rows = np.arange(len(sides)).repeat(sizes)
    words = corpus.neighbours(np.concatenate([side.tokens for side in sides]), offset)
    roots = sparse.csr_matrix((1 / sizes[rows], (rows, words))).sqrt()
    return (roots @ roots.T).toarray()
