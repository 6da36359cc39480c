"""Products on a CPU with weights of 16 or 8 bits, through the libraries that torch ships.

Neither call is in every build of torch, so each is tried once on numbers with a known answer.
"""

from collections.abc import Callable
from functools import cache, cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

_MIDDLE = 64  # inputs get 7 bits, as AVX2 adds two products of bytes in 16 bits


class HalfWeight:
    """Stored in 16 bits and multiplied in 32, by FBGEMM.

    A product with a few rows mostly waits for its weight, so it takes half the time or less.
    """

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.detach()

    @cached_property
    def _packed(self) -> object:
        return torch.ops.quantized.linear_prepack_fp16(self._weight.contiguous(), None)

    def times(self, x: Tensor, bias: Tensor | None) -> Tensor:
        # Python's checks of the packed weight's type would take longer than a small product.
        with torch._C.DisableTorchFunction():
            output = torch.ops.quantized.linear_dynamic_fp16.op(x, self._packed)
        return output if bias is None else output.add_(bias)

    @staticmethod
    def holds(weight: Tensor) -> bool:
        """Whether nothing would be rounded, as with a model that was stored in half precision."""
        if not (weight.is_cpu and weight.dtype is torch.float32):
            return False
        parts = weight[:1], weight  # the first row settles it for most
        return all(part.half().float().equal(part) for part in parts) and _works(_by_half)


class ByteLayer:
    """x Wᵀ + b from 0 to 255, with x, W and the result rounded to bytes, by oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._steps = (weight.abs().amax(1) / 127).clamp_(min=1e-12)
        rounded = (weight / self._steps.unsqueeze(1)).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self._bias, self._zeros = bias, torch.zeros_like(bias, dtype=torch.long)

    def __call__(self, x: Tensor) -> Tensor:
        step = max(float(x.abs().max()), 1e-12) / (_MIDDLE - 1)
        rounded = x.mul(1 / step).add_(_MIDDLE + 0.5).to(torch.uint8)
        weight = self._packed, self._steps, self._zeros
        return torch.ops.onednn.qlinear_pointwise.default(
            rounded, step, _MIDDLE, *weight, self._bias, 1.0, 0, None, "none", [], ""
        )

    @staticmethod
    def is_available() -> bool:
        return _works(_by_bytes)


def _by_half(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return HalfWeight(weight).times(x, bias)


def _by_bytes(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return ByteLayer(weight, bias)(x).float()


@cache
def _works(product: Callable[[Tensor, Tensor, Tensor], Tensor]) -> bool:
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    numbers = torch.arange(1, 7, dtype=torch.float32, device="cpu")
    inputs = numbers.view(2, 3), numbers.view(2, 3) - 1, numbers[:2]
    try:
        return product(*inputs).allclose(F.linear(*inputs), rtol=0.03)
    except (AttributeError, RuntimeError, TypeError):
        return False
