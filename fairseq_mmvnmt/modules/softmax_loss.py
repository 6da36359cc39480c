"""Cross-entropy through the softmax layer, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fairseq_mmvnmt.modules.kernels import (
    at_least_float32,
    product,
    rows_at_once,
    weight_gradient,
)


def target_log_probs(readout: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """log p(target) for each row, outside autograd: (rows,)."""
    rows = rows_at_once(bias.size(0), readout.device)
    weight, bias = weight.to(readout.dtype), bias.to(readout.dtype)
    return torch.cat(
        [
            at_least_float32(product(x, weight, bias)).log_softmax(1).gather(1, y[:, None])[:, 0]
            for x, y in zip(readout.split(rows), targets.split(rows), strict=True)
        ]
    )


class SoftmaxLoss(torch.autograd.Function):
    """Summed label-smoothed loss (as fairseq defines it), and the summed plain NLL.

    Gradients are taken in the forward pass, while each chunk's probabilities are at hand.
    """

    @staticmethod
    def forward(
        ctx: Any, readout: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        vocabulary = bias.size(0)
        to_each = smoothing / (vocabulary - 1)
        to_target = 1 - smoothing - to_each
        low_weight, low_bias = weight.to(readout.dtype), bias.to(readout.dtype)
        # float16 cannot hold a small probability.
        probability = torch.float32 if readout.dtype is torch.float16 else readout.dtype

        d_readouts, target_logits, target_probs = [], [], []
        d_weight, d_bias = None, torch.zeros_like(bias)
        rows = rows_at_once(vocabulary, readout.device)
        for x, y in zip(readout.split(rows), targets[:, None].split(rows), strict=True):
            logits = product(x, low_weight, low_bias)
            target_logits.append(logits.gather(1, y))
            probs = logits.to(probability)
            torch.softmax(probs, 1, out=probs)
            target_probs.append(probs.gather(1, y))

            # `scatter_` would copy a whole bfloat16 chunk.
            probs[torch.arange(y.size(0), device=y.device)[:, None], y] -= to_target
            d_logits = (probs.sub_(to_each) if smoothing else probs).to(readout.dtype)
            d_readouts.append(product(d_logits, low_weight.t()))
            d_chunk = weight_gradient(d_logits, x)
            d_weight = d_chunk.to(weight.dtype) if d_weight is None else d_weight.add_(d_chunk)
            d_bias += d_logits.sum(0)
        ctx.save_for_backward(torch.cat(d_readouts), d_weight, d_bias)

        probs = at_least_float32(torch.cat(target_probs))
        nll = -probs.clamp_(min=torch.finfo(probs.dtype).tiny).log_().sum()
        # Σ_v -log p_v = V log Z - Σ_v logit_v, and the last sum needs no logits.
        log_z = nll + at_least_float32(torch.cat(target_logits)).sum()
        all_logits = at_least_float32(readout).sum(0) @ at_least_float32(weight).sum(0)
        all_logits += readout.size(0) * at_least_float32(bias).sum()
        ctx.mark_non_differentiable(nll)
        return to_target * nll + to_each * (vocabulary * log_z - all_logits), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None
