"""Weights that maximise corpus BLEU.

Scores become a softmax over each sentence's candidates. The BLEU of the expected statistics
is smooth in the weights, so L-BFGS can climb it. An L2 penalty on the standardised weights
keeps that softmax wide, and with it the choice steady on new text.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.evaluation.sentence_bleu import ORDER
from fairseq_mmvnmt.rescoring.tuning.pool import Pool

_STIFFNESS = 100  # with it, an output 1% too long or too short loses 1% of its BLEU


def fit(pool: Pool, penalty: float, hold_length: bool) -> np.ndarray:
    """`penalty` is in BLEU points for each squared weight, on a set of 1,000 sentences."""
    values, statistics, sizes = map(
        torch.from_numpy, (pool.values * pool.scales, pool.outcomes, pool.sizes)
    )
    owner = torch.arange(len(sizes)).repeat_interleave(sizes)
    weights = values.new_zeros(values.size(1), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scores = values @ weights
        highest = torch.segment_reduce(scores.detach(), "max", lengths=sizes)
        mass = (scores - highest[owner]).exp()
        shares = mass / mass.new_zeros(len(sizes)).index_add(0, owner, mass)[owner]
        expected = shares @ statistics + 1e-3  # so that no logarithm meets 0
        precisions = expected[2 : 2 + ORDER] / expected[2 + ORDER :]
        # The best length is at the brevity penalty's corner, where L-BFGS would stall; round it.
        brevity = -F.softplus(expected[1] / expected[0] - 1, beta=100)
        if hold_length:
            brevity = brevity - _STIFFNESS * (expected[0] / expected[1]).log().square()
        bleu = 100 * (precisions.log().mean() + brevity).exp()
        value = penalty * 1000 / len(sizes) * weights.square().sum() - bleu
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach().numpy() * pool.scales


def with_length_held(pool: Pool, weights: np.ndarray, length: int) -> np.ndarray:
    """Moves the weight of the column `length` until the winners are as long as the references.

    `fit` held the softmax's length, which is not quite theirs.
    """
    unit = np.eye(len(weights))[length] * pool.scales[length] * (pool.values @ weights).std()

    def excess(step: float) -> float:
        written, wanted = pool.winners(weights + step * unit)[:, :2].sum(0)
        return written - wanted

    sign = np.sign(excess(0))
    near, far = 0.0, -2 * sign
    for _ in range(16):
        middle = (near + far) / 2
        near, far = (middle, far) if excess(middle) * sign > 0 else (near, middle)
    return weights + min(0, near, far, key=lambda step: abs(excess(step))) * unit
