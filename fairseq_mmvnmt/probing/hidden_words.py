"""The target words that stand for those that a source mask hides."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.probing.sentences import ProbeSentences, reference_texts
from fairseq_mmvnmt.text.word_links import link_words
from fairseq_mmvnmt.text.words import words_of


class SourceWord(NamedTuple):
    text: str
    hidden: bool


class Sought(NamedTuple):
    """A hidden word of one sentence, however often it is there."""

    forms: frozenset[str]  # its translations
    hidden: int
    visible: int  # times that the source still shows it, which earn nothing


def sought_words(
    engine: Engine,
    conditions: Conditions,
    given: ProbeSentences,
    numbers: Sequence[int],
    listed: Collection[str] | None,
) -> list[list[Sought]]:
    """For the sentences `numbers`. The aligner learns from those without an image too."""
    if engine.models[0].source_mask(conditions) is None:
        if listed:
            raise InputError("--words says which words were hidden, so it needs a --source-mask.")
        return []
    sources = [_source_words(engine, tokens, conditions) for tokens in given.sources]
    references = reference_texts(engine, given.targets)
    if listed is None:
        sought = sought_by_alignment(sources, references)
    else:
        sought = _sought_from_list(sources, references, listed)
        if not any(sought[i] for i in numbers):
            raise InputError(
                "None of --words is in the reference of a sentence with a hidden word."
            )
    return [sought[i] for i in numbers]


def _source_words(engine: Engine, tokens: Tokens, conditions: Conditions) -> list[SourceWord]:
    """Without punctuation."""
    masked = iter(engine.models[0].masked_in_place(torch.tensor([tokens]), conditions)[0].tolist())
    words = list(engine.source.vocabulary.words(tokens[:-1]))
    hidden = [[next(masked) for _ in word] != word for word in words]
    texts = ("".join(words_of(text)) for text in engine.source.decode(words, as_stored=True))
    return [word for word in map(SourceWord, texts, hidden) if word.text]


def sought_by_alignment(
    sources: Sequence[Sequence[SourceWord]], references: Sequence[str]
) -> list[list[Sought]]:
    """The reference's word for each hidden one, or any that is mostly linked to it elsewhere.

    So another inflection counts. A hidden word that no reference word is linked to is left out.
    """
    targets = list(map(words_of, references))
    links = link_words([[word.text for word in source] for source in sources], targets)
    linked = [
        [(source[i], target[j]) for i, j in places.items()]
        for source, target, places in zip(sources, targets, links, strict=True)
    ]
    occurrences, usual = Counter(word for target in targets for word in target), defaultdict(set)
    for (word, form), count in Counter((a.text, b) for line in linked for a, b in line).items():
        if count > max(1, occurrences[form] / 2):
            usual[word].add(form)

    def sought(text: str, line: list[tuple[SourceWord, str]]) -> Sought:
        own = [(word.hidden, form) for word, form in line if word.text == text]
        forms = frozenset(usual[text] | {form for _, form in own})
        visible = sum(form in forms for word, form in line if not word.hidden)
        return Sought(forms, sum(hidden for hidden, _ in own), visible)

    return [
        [sought(text, line) for text in sorted({word.text for word, _ in line if word.hidden})]
        for line in linked
    ]


def _sought_from_list(
    sources: Sequence[Sequence[SourceWord]], references: Sequence[str], listed: Collection[str]
) -> list[list[Sought]]:
    """The references' own words that are `listed`, in the sentences that have a hidden word."""
    return [
        [
            Sought(frozenset([form]), count, 0)
            for form, count in Counter(words_of(reference, listed)).items()
            if form in listed and any(word.hidden for word in source)
        ]
        for source, reference in zip(sources, references, strict=True)
    ]
