"""`--autocast`: bfloat16 on a CPU or a GPU. fairseq's own `--bf16` means a TPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from fairseq_mmvnmt.modules.kernels import has_bfloat16


def autocast(option: object, model: torch.nn.Module) -> AbstractContextManager[Any]:
    choice, weight = str(option or "off"), next(model.parameters())
    if choice == "auto":
        # `--fp16` and `--amp` have already chosen a precision.
        plain = weight.dtype is torch.float32 and not torch.is_autocast_enabled(weight.device.type)
        choice = "bf16" if plain and has_bfloat16(weight.device) else "off"
    if choice == "bf16":
        return torch.autocast(weight.device.type, torch.bfloat16)
    return nullcontext()
