"""Ranks candidates by their weighted features, and says why."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.rescoring.columns import Candidates, Scored
from fairseq_mmvnmt.rescoring.feature import Columns
from fairseq_mmvnmt.rescoring.list_profiles import Profiler
from fairseq_mmvnmt.rescoring.weights import Weights
from fairseq_mmvnmt.text.nbest.merging import Sentence

_REASONS = 5


@dataclass(frozen=True)
class Ranking:
    sentence: Sentence
    columns: Columns
    terms: Columns  # weight × feature
    scores: np.ndarray
    order: list[int]  # places in `sentence.texts`, best first; the earlier wins a tie

    @property
    def best(self) -> str:
        return self.sentence.texts[self.order[0]]

    def as_moses_list(self) -> Iterator[str]:
        for place in self.order:
            text = self.sentence.texts[place].replace("|||", "&#124;" * 3)
            features = " ".join(f"{n}= {values[place]:.7g}" for n, values in self.columns.items())
            yield f"{self.sentence.number} ||| {text} ||| {features} ||| {self.scores[place]:.7g}"

    def explained(self) -> Iterator[str]:
        """The winner against each list's own best or, if it is every list's, the runner-up."""
        winner, rivals = self.order[0], {}
        yield f"sentence {self.sentence.number}: {self.best}"
        for number, entries in enumerate(self.sentence.systems, 1):
            if (first := next(iter(entries))) != winner:
                rivals[f"list{number}'s best"] = first
        if not rivals and len(self.order) > 1:
            rivals["the runner-up"] = self.order[1]
        for label, rival in rivals.items():
            margin = self.scores[winner] - self.scores[rival]
            yield f"  beats {label} by {margin:.3f}: {self.sentence.texts[rival]}"
            gaps = {name: terms[winner] - terms[rival] for name, terms in self.terms.items()}
            largest = sorted(gaps, key=lambda name: -abs(gaps[name]))[:_REASONS]
            yield "    " + ", ".join(f"{name} {gaps[name]:+.3f}" for name in largest)


def rankings(candidates: Candidates, weights: Weights, check_order: bool) -> Iterator[Ranking]:
    """Lists unlike those of the tuning are refused."""
    profiler = Profiler(candidates.list_names, weights.lists, check_order)
    return ranked(profiler.watch(candidates.scored(weights.features, weights.reads_lists)), weights)


def ranked(scored: Scored, weights: Weights) -> Iterator[Ranking]:
    for sentence, columns in scored:
        if missing := sorted(weights.weights.keys() - columns.keys() - set(weights.optional)):
            raise InputError(
                f"The weights need {', '.join(missing[:5])}, which sentence {sentence.number} "
                "lacks. Give the same systems' lists in the same order as in tuning, and each "
                "--column."
            )
        terms = {name: w * columns[name] for name, w in weights.weights.items() if name in columns}
        scores = sum(terms.values(), np.zeros(len(sentence.texts)))
        yield Ranking(sentence, columns, terms, scores, np.argsort(-scores, kind="stable").tolist())
