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
                by_shape[weight.shape].append(weight)
        for (rows, columns), weights in by_shape.items():
            moves = torch.stack(self._nesterov(weights))
            moves = orthogonalised(moves.mT).mT if rows > columns else orthogonalised(moves)
            size = group["lr"] * ADAMS_SIZE * max(rows, columns) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, moves.contiguous().unbind(), alpha=size)
            for weight in weights:
                weight.grad = None  # so Adam passes over it
        super().step()

    def _nesterov(self, weights: list[Tensor]) -> tuple[Tensor, ...]:
        for weight in weights:
            if not (state := self.state[weight]):  # Adam looks for a `step` in any state it loads
                state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients: Any = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch._foreach_lerp(gradients, momenta, MOMENTUM)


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
