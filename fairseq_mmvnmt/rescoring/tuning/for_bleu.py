"""Weights for BLEU that do no harm, and an honest estimate of what they gain.

References are longer in one set than in another, and weights that learn the validation set's
length lose on the next. So the output keeps the total length of the best system's own.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import Measured
from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu, corpus_score
from fairseq_mmvnmt.evaluation.significance import paired_p_value
from fairseq_mmvnmt.rescoring.feature import Columns
from fairseq_mmvnmt.rescoring.tuning.expected_bleu import fit, with_length_held
from fairseq_mmvnmt.rescoring.tuning.pool import Pool
from fairseq_mmvnmt.text.nbest.merging import Sentence

MAX_COLUMNS = 500
_CHANCE = 0.5  # a gain whose two-sided p-value is above this is no gain
_LENGTH_FAULT = 0.1  # a system this far from the references' length will be far from any set's


@dataclass(frozen=True)
class Validation:
    """Each of these has an entry for each sentence."""

    tables: list[Columns]
    statistics: list[np.ndarray]  # (candidates, 10) of BLEU
    own_bests: list[np.ndarray]  # (lists, 10)

    @staticmethod
    def of(scored: Iterable[tuple[Sentence, Columns]], bleu: CandidateBleu) -> "Validation":
        found = Validation([], [], [])
        for sentence, columns in scored:
            found.tables.append(columns)
            found.statistics.append(counts := bleu.statistics(sentence.texts, sentence.references))
            found.own_bests.append(counts[[next(iter(entries)) for entries in sentence.systems]])
        return found

    def names(self, without: Sequence[str]) -> list[str]:
        """Of the columns that match none of the patterns, such as `list1.*`."""
        seen = dict.fromkeys(name for columns in self.tables for name in columns)
        for pattern in without:
            if not any(fnmatchcase(name, pattern) for name in seen):
                raise InputError(f"--without {pattern} matches none of: {', '.join(seen)}.")
        return [name for name in seen if not any(fnmatchcase(name, p) for p in without)]

    def sparse(self, names: Iterable[str]) -> list[str]:
        """Those that some sentence lacks."""
        seen = Counter(name for columns in self.tables for name in columns)
        return [name for name in names if seen[name] < len(self.tables)]


@dataclass(frozen=True)
class Options:
    penalty: float
    folds: int
    seed: int
    free_length: bool


@dataclass(frozen=True)
class Tuned:
    weights: dict[str, float]
    own_bests: list[float]  # each list's BLEU
    best_list: int  # from 1
    length_ratio: float  # of that list's own best to the references
    length_held: bool
    fitted: float  # BLEU on the sentences that the weights were tuned on
    held_out: float  # cross-validated BLEU
    p_value: float  # of that against the best list's own best
    gains: bool  # if not, `weights` keep that list's own choice

    @property
    def graded_weights(self) -> dict[str, float]:
        """They choose as `weights` do, but tell a close second from a poor one."""
        if self.gains:
            return self.weights
        # A list's best has its highest score, but may share it.
        return self.weights | {f"list{self.best_list}.score": 1, f"list{self.best_list}.best": 1e-6}


def tune(validation: Validation, names: Sequence[str], options: Options) -> Tuned:
    count = len(validation.tables)
    if not 2 <= options.folds <= count:
        raise InputError(f"--folds must be from 2 to the number of sentences, {count:,}.")
    if not 1 <= len(names) <= MAX_COLUMNS:
        raise InputError(f"Tuning takes 1 to {MAX_COLUMNS} features, not {len(names):,}.")
    own = np.array(validation.own_bests, float).swapaxes(0, 1)
    systems = [Measured(rows, corpus_score) for rows in own]
    best = max(range(len(own)), key=lambda number: systems[number].score)
    ratio = own[best, :, 0].sum() / max(1, own[best, :, 1].sum())
    held = not options.free_length and abs(ratio - 1) < _LENGTH_FAULT

    aimed = pool = Pool.of(validation.tables, names, validation.statistics)
    if held:  # as if the references were as long as the system's own best
        aimed = replace(pool, outcomes=pool.outcomes.copy())
        aimed.outcomes[:, 1] = own[best, :, 0].repeat(pool.sizes)

    def finished(part: Pool, weights: np.ndarray) -> np.ndarray:
        settable = held and "words" in names
        return with_length_held(part, weights, names.index("words")) if settable else weights

    fold = np.random.default_rng(options.seed).permutation(count) % options.folds
    held_out, of_folds = np.zeros_like(own[best]), []
    for k in range(options.folds):
        part = aimed.select(fold != k)
        of_folds.append(finished(part, fit(part, options.penalty, held)))
        held_out[fold == k] = pool.select(fold == k).winners(of_folds[-1])
    # BLEU has many peaks of about one height, and the mean of several is steadier than any one.
    weights = finished(aimed, np.mean(of_folds, 0))

    rescored = Measured(held_out, corpus_score)
    p_value = paired_p_value(rescored, systems[best], np.arange(count), options.seed)
    gains = rescored.score > systems[best].score and p_value < _CHANCE
    own_choice = dict.fromkeys(names, 0.0) | {f"list{best + 1}.best": 1.0}
    return Tuned(
        weights=dict(zip(names, weights.tolist(), strict=True)) if gains else own_choice,
        own_bests=[system.score for system in systems],
        best_list=best + 1,
        length_ratio=ratio,
        length_held=held,
        fitted=corpus_score(pool.winners(weights).sum(0).tolist()),
        held_out=rescored.score,
        p_value=p_value,
        gains=gains,
    )
