"""Dropout with a cheap mask."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 2**15


class Dropout(nn.Module):
    """Cuts each 64-bit random number into four draws; torch's CPU dropout is ten times slower."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.at_inference = False

    def extra_repr(self) -> str:
        return f"rate={self.rate}"

    @property
    def present_rate(self) -> float:
        return self.rate if self.training or self.at_inference else 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.present_rate:
            return x
        return x * self._mask(x) if x.is_cpu else F.dropout(x, self.rate)

    def added_to(self, residual: Tensor, x: Tensor) -> Tensor:
        """residual + dropout(x), in one pass."""
        if self.present_rate and x.is_cpu:
            return residual.addcmul(x, self._mask(x))
        return residual + self.forward(x)

    def _mask(self, x: Tensor) -> Tensor:
        dropped = min(round(self.rate * _LEVELS), _LEVELS - 1)
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_()
        draws = bits.view(torch.int16)[: x.numel()].bitwise_and_(_LEVELS - 1)
        kept = draws.sub_(dropped - 1).clamp_(0, 1).to(x.dtype)
        return kept.mul_(_LEVELS / (_LEVELS - dropped)).view(x.shape)
