"""Adam as one torch kernel; fairseq's own makes seven passes over each weight."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.adam import FairseqAdam, FairseqAdamConfig

from fairseq_mmvnmt.errors import InputError


@dataclass
class FusedAdamConfig(FairseqAdamConfig):
    """The options of `--optimizer adam`."""


@register_optimizer("fused_adam", dataclass=FusedAdamConfig)
class FusedAdam(FairseqAdam):
    def __init__(self, cfg: Any, params: Iterable[torch.nn.Parameter]) -> None:
        FairseqOptimizer.__init__(self, cfg)
        self._optimizer = torch.optim.AdamW(params, fused=True, **self.optimizer_config)

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Any = None) -> torch.Tensor:
        """As fairseq's, in a few calls. The norm is on the host, as the trainer reads it often."""
        gradients = [weight.grad for weight in self.params if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        norm = (aggregate_norm_fn(norm) if aggregate_norm_fn else norm).cpu()
        if 0 < max_norm < norm + 1e-6:
            self.multiply_grads(max_norm / (float(norm) + 1e-6))
        return norm

    @property
    def supports_memory_efficient_fp16(self) -> bool:
        """Asked only when that is wanted, before the first update."""
        raise InputError(
            "fused_adam would keep its moments in half precision. With --memory-efficient-fp16, "
            "pass --optimizer adam; or keep fused_adam with --fp16 or --autocast bf16."
        )

    @property
    def supports_flat_params(self) -> bool:
        return True
