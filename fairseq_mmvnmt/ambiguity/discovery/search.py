"""Tests each choice of word: does the image tell more of it than the source has told?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from fairseq_mmvnmt.ambiguity.discovery.choices import (
    MIN_PHOTOGRAPHS,
    Choice,
    open_choices,
    photographs_with,
    stated_choices,
)
from fairseq_mmvnmt.ambiguity.discovery.corpus import LinkedCorpus, Numbers
from fairseq_mmvnmt.ambiguity.discovery.regression import (
    FOLDS,
    Array,
    false_discovery_rates,
    held_out_by_fold,
    left_out_errors,
    principal_components,
)
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.tables import NO_IMAGE, common_width

SHUFFLES = 200
_COMPONENTS = 96
_MOST_TOKENS = 2000  # of a side, among those with an image and among those without
_CHOICE_PENALTY, _IMAGE_PENALTY = 3, 10  # of the source's predictions of these two
_NOISE_TO_SIGNAL = 4  # that the image's prediction expects


@dataclass(frozen=True)
class Reading:
    source: str
    target: str
    count: int  # in all the pairs
    photographs: int
    line: int  # from 1: where the image helped most
    example: tuple[str, str]


@dataclass(frozen=True)
class Finding:
    readings: list[Reading]  # two
    gain: float  # the share of the source's held-out squared error that the image removes
    q: float  # the false discovery rate at which it is listed


@dataclass(frozen=True)
class Findings:
    tested: int
    found: list[Finding]  # those with most to teach first


@dataclass(frozen=True)
class Distinctions:
    pairs: int
    photographs: int
    false_discovery_rate: float
    open: Findings  # translations of one source word
    stated: Findings  # source words that take each other's place


class _Trial(NamedTuple):
    gains: Array  # with the real images, and then with each shuffle
    examples: list[int]  # a sentence for each side


def find_distinctions(
    sources: Sequence[str],
    targets: Sequence[str],
    images: SentenceImages,
    false_discovery_rate: float = 0.05,
    seed: int = 1,
) -> Distinctions:
    search = _Search(sources, targets, images, seed)
    corpus, photographs, rate = search.corpus, search.photographs, false_discovery_rate
    return Distinctions(
        len(sources),
        len(search.vectors),
        rate,
        search.findings(open_choices(corpus, photographs), search.unexpected(), rate),
        search.findings(stated_choices(corpus, photographs), search.vectors[photographs], rate),
    )


def _worth(finding: Finding) -> float:
    return finding.gain * min(reading.photographs for reading in finding.readings)


class _Search:
    def __init__(
        self, sources: Sequence[str], targets: Sequence[str], images: SentenceImages, seed: int
    ) -> None:
        shown = np.flatnonzero(images.present)
        _, first, numbers = np.unique(images.rows[shown], return_index=True, return_inverse=True)
        if len(first) < 2 * MIN_PHOTOGRAPHS:
            raise InputError(
                f"The search needs {2 * MIN_PHOTOGRAPHS} photographs or more, and "
                f"{len(first)} have features."
            )
        features = images.select(shown[first]).read(common_width(images.tables))
        self.vectors = principal_components(features, _COMPONENTS)  # of each photograph
        self.photographs = np.full(len(sources), NO_IMAGE)  # of each sentence
        self.photographs[shown] = numbers
        self.corpus, self._texts = LinkedCorpus(sources, targets), (sources, targets)
        self._chance = np.random.default_rng(seed)
        self._folds = self._chance.integers(FOLDS, size=len(sources))
        self._folds[shown] = self._folds[shown[first]][numbers]

    def unexpected(self) -> Array:
        """For each sentence, what its source does not foretell of its image.

        Otherwise the image would get the credit for what the source says in rare words.
        """
        vectors, shown = self.vectors[self.photographs], self.photographs != NO_IMAGE
        bags, folds = self.corpus.bags[shown], self._folds[shown]
        vectors[shown] -= held_out_by_fold(bags, vectors[shown], folds, _IMAGE_PENALTY)
        return vectors

    def findings(self, choices: Iterable[Choice], vectors: Array, rate: float) -> Findings:
        """`vectors` has a row for each sentence."""
        if not (choices := list(choices)):
            return Findings(0, [])
        trials = [self._trial(one, vectors) for one in tqdm(choices, unit="choice", delay=3)]
        rates = false_discovery_rates(np.stack([trial.gains for trial in trials]))
        found = [
            Finding(self._readings(choice, trial), float(trial.gains[0]), float(q))
            for choice, trial, q in zip(choices, trials, rates, strict=True)
            if q <= rate
        ]
        return Findings(len(choices), sorted(found, key=_worth, reverse=True))

    def _trial(self, choice: Choice, vectors: Array) -> _Trial:
        sides = [self._thinned(side.tokens) for side in choice]
        tokens, second = np.concatenate(sides), np.repeat([0, 1], list(map(len, sides)))
        sentences, contexts = self.corpus.sentence[tokens], self.corpus.contexts(tokens)
        told = held_out_by_fold(contexts, second[:, None], self._folds[sentences], _CHOICE_PENALTY)

        # From here a photograph is one row, so that leaving a row out leaves it out.
        mixed = self._chance.permutation(len(tokens))
        numbers, first = np.unique(self.photographs[sentences[mixed]], return_index=True)
        rows = mixed[first[numbers != NO_IMAGE]]
        surprise = (second[rows] - told[rows, 0].clip(0, 1)).astype(np.float32)
        surprise -= surprise.mean()
        seen = vectors[sentences[rows]]
        seen -= seen.mean(0)
        shuffled = self._chance.permuted(np.tile(surprise, (SHUFFLES, 1)), axis=1)
        penalty = _NOISE_TO_SIGNAL * float(np.square(seen).sum(1).mean()) + 1e-12
        errors = np.square(left_out_errors(seen, np.vstack([surprise, shuffled]).T, penalty))
        before = np.square(surprise)
        helped = np.full(len(tokens), -np.inf)
        helped[rows] = before - errors[:, 0]
        examples = [sentences[second == n][helped[second == n].argmax()] for n in (0, 1)]
        # Short of one mistake in all, the source has decided, and there is nothing to gain.
        gains = 1 - errors.sum(0) / before.sum() if before.sum() >= 1 else np.zeros(1 + SHUFFLES)
        return _Trial(gains, list(map(int, examples)))

    def _thinned(self, tokens: Numbers) -> Numbers:
        """Pairs with no image help the source's prediction."""
        tokens = self._chance.permutation(tokens)
        shown = self.photographs[self.corpus.sentence[tokens]] != NO_IMAGE
        return np.concatenate([tokens[shown][:_MOST_TOKENS], tokens[~shown][:_MOST_TOKENS]])

    def _readings(self, choice: Choice, trial: _Trial) -> list[Reading]:
        corpus, (sources, targets) = self.corpus, self._texts
        return [
            Reading(
                corpus.source_words[side.word],
                corpus.target_words[side.translation],
                len(side.tokens),
                photographs_with(corpus, side.tokens, self.photographs),
                sentence + 1,
                (sources[sentence], targets[sentence]),
            )
            for side, sentence in zip(choice, trial.examples, strict=True)
        ]
