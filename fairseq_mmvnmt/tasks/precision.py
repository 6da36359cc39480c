"""`--autocast`: bfloat16 on a CPU or a GPU. fairseq's own `--bf16` means a TPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(choice: str, model: torch.nn.Module) -> AbstractContextManager[Any]:
    weight = next(model.parameters())
    if choice == "auto":
        # `--fp16` and `--amp` have already chosen a precision.
        plain = weight.dtype is torch.float32 and not torch.is_autocast_enabled(weight.device.type)
        choice = "bf16" if plain and has_bfloat16(weight.device) else "off"
    if choice == "bf16":
        return torch.autocast(weight.device.type, torch.bfloat16)
    return nullcontext()
