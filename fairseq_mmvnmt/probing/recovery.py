"""How many of the words that a source mask hides come back in the translation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_mmvnmt.evaluation.metrics import Measured
from fairseq_mmvnmt.evaluation.significance import paired_p_value
from fairseq_mmvnmt.images.tables import Rows
from fairseq_mmvnmt.probing.hidden_words import Sought
from fairseq_mmvnmt.probing.shares import Share, share_over_photographs
from fairseq_mmvnmt.text.words import words_of


@dataclass(frozen=True)
class Recovery:
    words: int  # that are sought
    recovered: dict[str, Share]  # for each image mode
    p_values: dict[str, float]  # against real images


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
