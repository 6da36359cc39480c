"""How many of the words that a source mask hides come back in the translation."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.evaluation.metrics import Measured
from fairseq_mmvnmt.evaluation.significance import paired_p_value
from fairseq_mmvnmt.images.tables import Rows
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.probing.shares import Share, share_over_photographs
from fairseq_mmvnmt.probing.word_links import link_words
from fairseq_mmvnmt.probing.words import words_of


class SourceWord(NamedTuple):
    text: str
    hidden: bool


class Sought(NamedTuple):
    """A hidden word of one sentence, however often it is there."""

    forms: frozenset[str]  # its translations
    hidden: int
    visible: int  # times that the source still shows it, which earn nothing


@dataclass(frozen=True)
class Recovery:
    words: int  # that are sought
    recovered: dict[str, Share]  # for each image mode
    p_values: dict[str, float]  # against real images


def source_words(engine: Engine, tokens: Tokens, conditions: Conditions) -> list[SourceWord]:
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


def sought_from_list(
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


def recovery(
    sought: Sequence[Sequence[Sought]],
    translations: Mapping[str, Sequence[str]],
    photographs: Rows,
    seed: int,
) -> Recovery | None:
    """`translations` are by image mode. None if no word is sought."""
    counts = np.array([sum(word.hidden for word in line) for line in sought])
    if not counts.any():
        return None
    shares, measured = {}, {}
    for mode, texts in translations.items():
        found = list(map(_recovered, sought, texts))
        outcomes = [n < own for own, count in zip(found, counts, strict=True) for n in range(count)]
        shares[mode] = share_over_photographs(outcomes, photographs.repeat(counts))
        measured[mode] = Measured(np.column_stack([found, counts]) * 1.0, lambda n: n[0] / n[1])
    real = measured.pop("real")
    p_values = {mode: paired_p_value(real, m, photographs, seed) for mode, m in measured.items()}
    return Recovery(int(counts.sum()), shares, p_values)


def _recovered(sought: Sequence[Sought], translation: str) -> int:
    found = Counter(words_of(translation, [form for word in sought for form in word.forms]))
    return sum(
        min(word.hidden, max(0, sum(found[form] for form in word.forms) - word.visible))
        for word in sought
    )
