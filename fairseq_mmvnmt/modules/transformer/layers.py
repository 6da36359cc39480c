"""The sublayers, which the encoder, teacher forcing and search all share."""

import math
from collections.abc import Callable
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.kernels import Linear, at_least_float32
from fairseq_mmvnmt.modules.transformer.options import StackSizes, TransformerOptions

_LONGEST_WAVE = 10_000
# cuDNN would build a kernel for each new shape.
_READY_MADE = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def sinusoids(length: int, width: int, like: Tensor) -> Tensor:
    """A vector for each position: (length, width), with sines in its first half."""
    exact = torch.promote_types(like.dtype, torch.float32)
    rates = torch.logspace(0, -1, width // 2, _LONGEST_WAVE, dtype=exact, device=like.device)
    angles = torch.arange(length, dtype=exact, device=like.device).outer(rates)
    return torch.cat([angles.sin(), angles.cos()], 1).to(like.dtype)


def padding_bias(real: Tensor, dtype: torch.dtype) -> Tensor:
    """What attention adds to its scores: (batch, length) -> (batch, 1, 1, length)."""
    bias = torch.zeros_like(real, dtype=dtype).masked_fill_(~real, -math.inf)
    return bias[:, None, None]


class LayerNorm(nn.LayerNorm):
    """Computes in its input's precision."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight.to(input.dtype), self.bias.to(input.dtype)
        return F.layer_norm(input, self.normalized_shape, weight, bias, self.eps)


class Sublayer(nn.Module):
    """x + W_out f(W_in x), with dropout and a layer norm. The caller gives f."""

    def __init__(self, options: TransformerOptions, width: int, inner: int, mixed: int) -> None:
        """f takes rows that are `inner` wide to rows that are `mixed` wide."""
        super().__init__()
        self.norm, self.norm_first = LayerNorm(width), options.layer_norm == "pre"
        self.input, self.output = Linear(width, inner), Linear(mixed, width)
        self.dropout = Dropout(options.dropout)

    def forward(self, x: Tensor, mix: Callable[[Tensor], Tensor]) -> Tensor:
        inner = self.input.forward(self.norm.forward(x) if self.norm_first else x)
        total = self.dropout.added_to(x, self.output.forward(mix(inner)))
        return total if self.norm_first else self.norm.forward(total)


class Layer(nn.Module):
    """The weights of an encoder's layer. A decoder's has one more sublayer."""

    def __init__(self, options: TransformerOptions, sizes: StackSizes) -> None:
        super().__init__()
        width, inner = sizes.width, sizes.feed_forward
        self.to_self = Sublayer(options, width, 3 * width, width)  # queries, keys and values
        self.feed_forward = Sublayer(options, width, inner, inner)
        self.activation_dropout = Dropout(options.activation_dropout)

    def activate(self, inner: Tensor) -> Tensor:
        return self.activation_dropout.forward(inner.relu())


class Attention(nn.Module):
    """Scaled dot products over several heads. Tensors are (batch, length, width)."""

    def __init__(self, options: TransformerOptions, sizes: StackSizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.dropout = Dropout(options.attention_dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        """With no `bias`, a position sees itself and those before it."""
        precision = queries.dtype
        if queries.is_cpu:  # whose kernel is many times slower in bfloat16
            queries, keys, values = map(at_least_float32, (queries, keys, values))
            bias = None if bias is None else at_least_float32(bias)
        queries, keys, values = map(self._by_head, (queries, keys, values))
        with sdpa_kernel(_READY_MADE) if queries.is_cuda else nullcontext():
            attended = F.scaled_dot_product_attention(
                queries, keys, values, bias, self.dropout.present_rate, is_causal=bias is None
            )
        return attended.transpose(1, 2).flatten(2).to(precision)

    def with_weights(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Also the heads' mean weights (batch, queries, keys), which the fused kernel hides."""
        queries, keys, values = map(self._by_head, (queries, keys, values))
        scores = torch.add(bias, queries @ keys.mT, alpha=queries.size(3) ** -0.5)
        weights = at_least_float32(scores).softmax(3).to(values.dtype)
        attended = self.dropout(weights) @ values
        return attended.transpose(1, 2).flatten(2), weights.mean(1)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)
