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

    `readout` is (copies, rows, width), and both sums are means over the copies. Two copies are
    also drawn together, by R-Drop's (α / 4) (KL(p ‖ q) + KL(q ‖ p)). `targets` and the boolean
    `counted` are (rows,). Each word `stands_for` so many (vocabulary,), in the softmax's sum and
    in the smoothing: one, unless the words are a sample.

    Gradients are taken in the forward pass, while each chunk's probabilities are at hand.
    """

    @staticmethod
    def forward(
        ctx: Any,
        readout: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        stands_for: Tensor,
        counted: Tensor,
        smoothing: float,
        r_drop: float,
    ) -> tuple[Tensor, Tensor]:
        copies, vocabulary = readout.size(0), stands_for.sum()
        to_each = smoothing / (vocabulary - 1)
        to_target = 1 - smoothing - to_each
        low_weight, low_bias = weight.to(readout.dtype), (bias + stands_for.log()).to(readout.dtype)
        # float16 cannot hold a small probability.
        probability = torch.float32 if readout.dtype is torch.float16 else readout.dtype
        evenly = (to_each * stands_for).to(probability)
        share = (counted.to(readout.dtype) / copies).expand(copies, -1)

        d_readouts, target_logits, target_probs, divergences = [], [], [], []
        d_weight, d_bias = None, torch.zeros_like(bias)
        rows = rows_at_once(copies * bias.size(0), readout.device)
        parts = readout, targets.expand(copies, -1), share
        for chunk in zip(*(part.split(rows, 1) for part in parts), strict=True):
            x, y, part = (tensor.flatten(0, 1) for tensor in chunk)
            logits, y = product(x, low_weight, low_bias), y[:, None]
            target_logits.append(logits.gather(1, y).view(copies, -1))
            probs = logits.to(probability)
            gaps = torch.sub(*probs.chunk(2)) if r_drop else None
            torch.softmax(probs, 1, out=probs)
            target_probs.append(probs.gather(1, y).view(copies, -1))
            if gaps is not None:
                probs, divergence = _drawn_together(probs, gaps, r_drop / 2)
                divergences.append(divergence)

            # `scatter_` would copy a whole bfloat16 chunk.
            probs[torch.arange(y.size(0), device=y.device)[:, None], y] -= to_target
            d_logits = (probs.sub_(evenly) if smoothing else probs).to(readout.dtype)
            d_readouts.append(product(d_logits, low_weight.t()).unflatten(0, (copies, -1)))
            d_chunk = weight_gradient(d_logits, x * part[:, None])
            d_weight = d_chunk.to(weight.dtype) if d_weight is None else d_weight.add_(d_chunk)
            d_bias += part @ d_logits
        ctx.save_for_backward(torch.cat(d_readouts, 1).mul_(share.unsqueeze(2)), d_weight, d_bias)

        share = at_least_float32(share)
        probs = at_least_float32(torch.cat(target_probs, 1))
        nll = -(probs.clamp_(min=torch.finfo(probs.dtype).tiny).log_() * share).sum()
        # Σ_v -log p_v = V log Z - Σ_v logit_v, and the last sum needs no logits.
        log_z = nll + (torch.cat(target_logits, 1) * share).sum()
        all_logits = (readout * share.unsqueeze(2)).sum((0, 1)) @ (
            stands_for @ weight.to(stands_for.dtype)
        )
        all_logits += share.sum() * (stands_for * bias).sum()
        loss = to_target * nll + to_each * (vocabulary * log_z - all_logits)
        if divergences:
            loss += r_drop / 2 * (torch.cat(divergences) * share[0]).sum()
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), *[None] * 5


def _drawn_together(probs: Tensor, gaps: Tensor, pull: float) -> tuple[Tensor, Tensor]:
    """`probs` + `pull` × the gradient of J = KL(p ‖ q) + KL(q ‖ p) by the logits, and J (rows,).

    `probs` is p above q, and `gaps` (rows, vocabulary) is d, p's logits less q's. Then
    J = E_p d - E_q d, and its gradient by p's logits is p - q + p (d - E_p d).
    """
    (p, q), pulled = probs.chunk(2), torch.empty_like(probs)
    means = torch.linalg.vecdot(probs.unflatten(0, (2, -1)), gaps)
    for own, other, mean, sign, out in zip(
        (p, q), (q, p), means, (1, -1), pulled.chunk(2), strict=True
    ):
        torch.lerp(own, other, -pull, out=out).addcmul_(
            own, gaps - mean[:, None], value=sign * pull
        )
    return pulled, means[0] - means[1]
