"""Weights that maximise corpus BLEU, and an honest estimate of what they gain.

Scores become a softmax over each sentence's candidates. The BLEU of the expected statistics
is smooth in the weights, so L-BFGS can climb it. An L2 penalty on the standardised weights
keeps that softmax wide, and with it the choice steady on new text.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import Measured
from fairseq_mmvnmt.evaluation.sentence_bleu import ORDER, CandidateBleu, corpus_score
from fairseq_mmvnmt.evaluation.significance import paired_p_value
from fairseq_mmvnmt.rescoring.model_features import Columns
from fairseq_mmvnmt.text.nbest.merging import Sentence

MAX_FEATURES = 500


@dataclass(frozen=True)
class Pool:
    """All candidates of all sentences, one after another."""

    features: Tensor  # (candidates, features), standardised
    statistics: Tensor  # (candidates, 10) of BLEU
    sizes: Tensor  # (sentences,)

    def select(self, chosen: Tensor) -> "Pool":
        """`chosen` marks sentences."""
        rows = chosen.repeat_interleave(self.sizes)
        return Pool(self.features[rows], self.statistics[rows], self.sizes[chosen])

    def winners(self, weights: Tensor) -> Tensor:
        """The statistics of each sentence's best candidate: (sentences, 10)."""
        scores = (self.features @ weights).split(self.sizes.tolist())
        places = torch.stack([row.argmax() for row in scores])
        return self.statistics[places + self.sizes.cumsum(0) - self.sizes]


@dataclass(frozen=True)
class Tuned:
    weights: dict[str, float]
    optional: list[str]
    own_bests: list[float]  # each list's BLEU
    fitted: float  # BLEU on the sentences that the weights were tuned on
    held_out: float  # cross-validated BLEU
    p_value: float  # of that against the best list's own best


def tune(
    featured: Iterable[tuple[Sentence, Columns]],
    bleu: CandidateBleu,
    without: Sequence[str],
    penalty: float,
    folds: int,
    seed: int,
) -> Tuned:
    """`without` has patterns, such as `list1.*`, of features to leave out."""
    tables, counts, firsts = [], [], []
    for sentence, columns in featured:
        tables.append(columns)
        counts.append(bleu.statistics(sentence.texts, sentence.references))
        firsts.append(counts[-1][[next(iter(entries)) for entries in sentence.systems]])
    if not 2 <= folds <= len(tables):
        raise InputError(f"--folds must be from 2 to the number of sentences, {len(tables):,}.")
    seen = Counter(name for columns in tables for name in columns)
    for pattern in without:
        if not any(fnmatchcase(name, pattern) for name in seen):
            raise InputError(f"--without {pattern} matches none of: {', '.join(seen)}.")
    names = [name for name in seen if not any(fnmatchcase(name, p) for p in without)]
    if not 1 <= len(names) <= MAX_FEATURES:
        raise InputError(f"Tuning takes 1 to {MAX_FEATURES} features, not {len(names):,}.")

    blocks = [
        np.column_stack([columns.get(name, np.zeros(len(rows))) for name in names])
        for columns, rows in zip(tables, counts, strict=True)
    ]
    centred = np.concatenate([block - block.mean(0) for block in blocks])
    deviations = centred.std(0)
    scales = np.divide(1, deviations, np.zeros(len(names)), where=deviations > 1e-9)
    pool = Pool(
        torch.from_numpy(centred * scales),
        torch.from_numpy(np.concatenate(counts)).double(),
        torch.tensor([len(rows) for rows in counts]),
    )

    fold = torch.from_numpy(np.random.default_rng(seed).permutation(len(tables)) % folds)
    held_out = torch.zeros(len(tables), pool.statistics.size(1), dtype=torch.float64)
    for k in range(folds):
        held_out[fold == k] = pool.select(fold == k).winners(fit(pool.select(fold != k), penalty))
    weights = fit(pool, penalty)

    systems = [Measured(rows, corpus_score) for rows in np.array(firsts, float).swapaxes(0, 1)]
    rescored = Measured(held_out.numpy(), corpus_score)
    baseline = max(systems, key=lambda system: system.score)
    return Tuned(
        weights=dict(zip(names, (weights.numpy() * scales).tolist(), strict=True)),
        optional=[name for name in names if seen[name] < len(tables)],
        own_bests=[system.score for system in systems],
        fitted=corpus_score(pool.winners(weights).sum(0).tolist()),
        held_out=rescored.score,
        p_value=paired_p_value(rescored, baseline, np.arange(len(tables)), seed),
    )


def fit(pool: Pool, penalty: float) -> Tensor:
    """`penalty` is in BLEU points for each squared weight, on a set of 1,000 sentences."""
    owner = torch.arange(len(pool.sizes)).repeat_interleave(pool.sizes)
    weights = pool.features.new_zeros(pool.features.size(1), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scores = pool.features @ weights
        highest = torch.segment_reduce(scores.detach(), "max", lengths=pool.sizes)
        mass = (scores - highest[owner]).exp()
        shares = mass / mass.new_zeros(len(pool.sizes)).index_add(0, owner, mass)[owner]
        expected = shares @ pool.statistics + 1e-3  # so that no logarithm meets 0
        precisions = expected[2 : 2 + ORDER] / expected[2 + ORDER :]
        # The best length is at the brevity penalty's corner, where L-BFGS would stall; round it.
        brevity = -F.softplus(expected[1] / expected[0] - 1, beta=100)
        bleu = 100 * (precisions.log().mean() + brevity).exp()
        value = penalty * 1000 / len(pool.sizes) * weights.square().sum() - bleu
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach()
