"""Gives the linear layers of other libraries' networks to `kernels.product`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fairseq_mmvnmt.modules.kernels import product


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = input.reshape(-1, input.size(-1))
    return product(rows, weight, bias).view(*input.shape[:-1], weight.size(0))


class _OwnProducts(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_linear if func is F.linear else func)(*args, **kwargs or {})


@contextmanager
def fast_inference() -> Iterator[None]:
    """`torch.inference_mode`, and faster products. It holds for this thread alone."""
    with torch.inference_mode(), _OwnProducts():
        yield
