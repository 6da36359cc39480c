"""Muon (Jordan et al., 2024): each hidden matrix moves along its orthogonalised momentum.

torch's own Muon works one matrix at a time and in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from torch import Tensor

from fairseq_mmvnmt.modules.kernels import HIDDEN_MATRIX
from fairseq_mmvnmt.optim.fused_adam import FusedAdam, FusedAdamConfig

MOMENTUM = 0.95
ADAMS_SIZE = 0.2  # the root mean square of a usual step of Adam's, so that one rate serves both
_QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5


def orthogonalised(matrices: Tensor) -> Tensor:
    """(count, rows ≤ columns, columns), with singular values taken near 1 by Newton and Schulz."""
    a, b, c = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class MuonAndAdam(torch.optim.AdamW):
    """Embeddings, biases and gains are left to Adam."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if getattr(self, "found_inf", 0):  # a gradient scaler leaves this to a fused optimiser
            return
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if getattr(weight, "param_group", None) == HIDDEN_MATRIX and weight.grad is not None:
                by_shape[tuple(sorted(weight.shape))].append(weight)
        for (_, longer), weights in by_shape.items():
            directions = orthogonalised(torch.stack([_wide(self._nesterov(w)) for w in weights]))
            for weight, direction in zip(weights, directions, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                _wide(weight).sub_(direction, alpha=group["lr"] * ADAMS_SIZE * longer**0.5)
                weight.grad = None  # so Adam passes over it
        super().step()

    def _nesterov(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        if not (state := self.state[weight]):  # Adam looks for a `step` in any state that it loads
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.t() if matrix.size(0) > matrix.size(1) else matrix


@dataclass
class MuonConfig(FusedAdamConfig):
    """The options of `--optimizer adam`."""


@register_optimizer("muon", dataclass=MuonConfig)
class Muon(FusedAdam):
    def __init__(self, cfg: Any, params: Iterable[torch.nn.Parameter]) -> None:
        FairseqOptimizer.__init__(self, cfg)
        self._optimizer = MuonAndAdam(params, fused=True, **self.optimizer_config)

    @property
    def supports_flat_params(self) -> bool:
        return False
