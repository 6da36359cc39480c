"""Linear predictions of rows that the fit has not seen, and which of many gains are not chance."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

Array = NDArray[np.floating]

FOLDS = 5
_STEPS = 25  # of conjugate gradients
_TINY = 1e-20


def held_out_by_fold(
    features: sparse.csr_matrix, outcomes: Array, folds: NDArray[np.int64], penalty: float
) -> Array:
    """Ridge regression of `outcomes` (rows, columns), with each fold predicted from the others.

    A penalty leaves predictions too timid, or too bold, so each column's are scaled to fit.
    """
    features = features[:, np.unique(features.indices)]
    rows, columns = outcomes.shape
    # Every fold is solved at once, as columns of its own.
    seen = (folds[:, None] != np.arange(FOLDS)).astype(np.float32).repeat(columns, 1)
    wanted = np.tile(outcomes.astype(np.float32), FOLDS)
    mean = (seen * wanted).sum(0) / seen.sum(0).clip(1)
    transposed = features.T
    weights = _conjugate_gradients(
        lambda w: transposed @ (seen * (features @ w)) + penalty * w,
        transposed @ (seen * (wanted - mean)),
    )
    told = (features @ weights).reshape(rows, FOLDS, columns)[np.arange(rows), folds]
    base = mean.reshape(FOLDS, columns)[folds]
    scale = (told * (outcomes - base)).sum(0) / (np.square(told).sum(0) + _TINY)
    return base + scale.clip(0) * told


def _conjugate_gradients(times_matrix: Callable[[Array], Array], right: Array) -> Array:
    solution, residual, direction = np.zeros_like(right), right.copy(), right
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(_STEPS):
        moved = times_matrix(direction)
        step = size / (np.einsum("ij,ij->j", direction, moved) + _TINY)
        solution += step * direction
        residual -= step * moved
        size, before = np.einsum("ij,ij->j", residual, residual), size
        direction = residual + size / (before + _TINY) * direction
    return solution


def left_out_errors(features: Array, outcomes: Array, penalty: float) -> Array:
    """Of ridge regression without an intercept, when each row is predicted from all the others."""
    gram = features.T @ features
    gram[np.diag_indices_from(gram)] += penalty
    solved = features @ np.linalg.inv(gram)
    leverage = np.einsum("ij,ij->i", solved, features)
    return (outcomes - solved @ (features.T @ outcomes)) / (1 - leverage[:, None])


def principal_components(vectors: Array, most: int) -> Array:
    """(vectors, components), halfway to white, so that the first few do not drown the rest."""
    centred, width = vectors - vectors.mean(0), vectors.shape[1]
    centred /= np.abs(centred).max() or 1
    chosen = max(0, width - most), width - 1
    variances, axes = linalg.eigh(centred.T @ centred, subset_by_index=chosen)
    return centred @ (axes / variances.clip(1e-6 * variances.max() + _TINY) ** 0.25)


def false_discovery_rates(gains: Array) -> Array:
    """For each test, the least share of false findings in a list that holds it.

    `gains` is (tests, 1 + shuffles), with the real images first. At any threshold, the shuffles
    of all the tests show how many would pass by chance.
    """
    scores = (gains - gains.mean(1, keepdims=True)) / (gains.std(1, keepdims=True) + _TINY)
    scores[gains <= 0] = -np.inf
    order = np.argsort(-scores[:, 0], kind="stable")
    decoys = np.sort(-scores[:, 1:], axis=None)
    by_chance = (1 + np.searchsorted(decoys, -scores[order, 0], "right")) / (gains.shape[1] - 1)
    rates = by_chance / np.arange(1, len(order) + 1)
    return np.minimum.accumulate(rates[::-1])[::-1][order.argsort()].clip(max=1)
