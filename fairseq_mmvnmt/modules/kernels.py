"""Matrix products and tanh, each sent to the fastest library that torch ships.

torch gives float32 products and tanh on a CPU to MKL, which leaves AVX-512 unused on AMD
processors. oneDNN's product is twice as fast there, and torch's own sigmoid nine times
as fast as MKL's tanh. With AVX2, oneDNN wins only where a weight is packed once and used often.
"""

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.narrow_weights import HalfWeight

Module = TypeVar("Module", bound=nn.Module)

HIDDEN_MATRIX = "hidden"  # the `param_group`, in fairseq's term, of the weights that Muon moves
_WORTH_PACKING = 150_000  # elements; a call to oneDNN costs 25 µs before any arithmetic
_SMALL = 8192  # elements; below this, the number of calls costs more than the arithmetic


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _onednn_packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 128)


def _onednn_works(dtype: torch.dtype) -> bool:
    """The two calls above are private to torch, so a release may drop or change them."""
    numbers = torch.arange(6, dtype=dtype, device="cpu")
    x, weight, bias = numbers.view(2, 3), numbers.view(2, 3) - 2, numbers[:2]
    try:
        layouts = weight, weight.t().contiguous().t(), _onednn_packed(weight)
        return all(_onednn_product(x, w, bias).equal(F.linear(x, weight, bias)) for w in layouts)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _onednn_dtypes() -> tuple[set[torch.dtype], set[torch.dtype]]:
    """Those for which oneDNN is always faster, and those for which it is with a packed weight."""
    vectors = torch.backends.cpu.get_cpu_capability()
    wanted = [torch.float32] if vectors in ("AVX2", "AVX512") else []
    if vectors == "AVX512" and has_bfloat16(torch.device("cpu")):
        wanted.append(torch.bfloat16)  # torch would use oneDNN too, but copy the bias out first
    working = set(filter(_onednn_works, wanted))
    return working if vectors == "AVX512" else set(), working


_ALWAYS_ONEDNN, _PACKED_ONEDNN = _onednn_dtypes()


def _suits_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in _ALWAYS_ONEDNN


def with_round_rows(x: Tensor) -> Tensor:
    """`x` with a few rows of zeros added.

    oneDNN compiles a kernel for each shape and keeps 1,024 of them. Packed batches come in
    far more shapes than that, and compiling takes longer than most of these products.
    """
    rows = x.size(0)
    extra = -rows % (1 << max(3, rows.bit_length() - 5)) if rows > 16 else 0
    return torch.cat([x, x.new_zeros(extra, x.size(1))]) if extra else x


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b outside autograd: (rows, in), (out, in) -> (rows, out)."""
    if half := getattr(weight, "as_half", None):
        return half.times(x, bias)
    if not (weight.is_mkldnn or _suits_onednn(x)):
        return F.linear(x, weight, bias)
    padded = with_round_rows(x)
    output = _onednn_product(padded, weight, bias)
    return output if padded is x else output[: x.size(0)]


def prepacked(weight: Tensor) -> Tensor:
    """`weight` in the layout that `product` reads fastest. Good for nothing else."""
    if HalfWeight.holds(weight):
        return _read_as_half(weight.detach())
    wanted = _PACKED_ONEDNN if weight.numel() >= _WORTH_PACKING else _ALWAYS_ONEDNN
    return _onednn_packed(weight) if weight.is_cpu and weight.dtype in wanted else weight


def in_half_precision(module: Module) -> Module:
    """A copy, never to be changed, whose weights are rounded so that products read half as much."""
    rounded: dict[int, Any] = {
        id(derived): derived.detach()  # as by `weight_norm`; torch refuses to copy such a tensor
        for part in module.modules()
        for derived in vars(part).values()
        if torch.is_tensor(derived) and not derived.is_leaf
    }
    for weight in module.parameters():
        own = rounded[id(weight)] = nn.Parameter(weight.detach().half().float(), False)
        if own.dim() == 2 and HalfWeight.holds(own[:1]):
            _read_as_half(own)
    return copy.deepcopy(module, rounded)


def _read_as_half(weight: Tensor) -> Tensor:
    weight.as_half = HalfWeight(weight)  # type: ignore[attr-defined]
    return weight


def weight_gradient(d_output: Tensor, x: Tensor) -> Tensor:
    """d_outputᵀ x: (rows, out), (rows, in) -> (out, in)."""
    if not _suits_onednn(x):
        return d_output.t() @ x
    d_output, x = with_round_rows(d_output), with_round_rows(x)
    # oneDNN copies a transposed left operand, so the narrower one goes there.
    if d_output.size(1) <= x.size(1):
        return _onednn_product(d_output.t(), x.contiguous().t())
    return _onednn_product(x.t(), d_output.contiguous().t()).t()


def tanh_(x: Tensor) -> Tensor:
    """tanh in place and outside autograd, as 2 sigmoid(2x) - 1 where that is faster."""
    if x.is_cpu and x.dtype is torch.float32 and x.numel() > _SMALL:
        return x.add_(x).sigmoid_().mul_(2).sub_(1)
    return x.tanh_()


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        padded = with_round_rows(d_output) if _suits_onednn(x) else d_output  # once, for both
        return (
            product(padded, weight.t())[: x.size(0)] if needs_x else None,
            weight_gradient(padded, x) if needs_weight else None,
            d_output.sum(0) if needs_bias else None,
        )


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b with gradients, in x's precision: (rows, in) -> (rows, out)."""
    if bias is not None:
        bias = bias.to(x.dtype)
    apply = _Affine.apply if torch.is_grad_enabled() else product
    return apply(x, weight.to(x.dtype), bias)


class Linear(nn.Linear):
    """A linear layer that computes in its input's precision."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        self.weight.param_group = HIDDEN_MATRIX  # type: ignore[attr-defined]
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() != 2:
            return self(input.flatten(0, -2)).unflatten(0, input.shape[:-1])
        return affine(input, self.weight, self.bias)


class _PackedLinear(nn.Module):
    def __init__(self, layer: Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.packed = prepacked(layer.weight.detach().to(dtype))
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)

    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.packed, self.bias)


def with_packed_weights(module: Module, dtype: torch.dtype) -> Module:
    """A copy that only runs forwards, on rows. It shares all but the weights of its `Linear`s."""
    replaced: dict[int, Any] = {id(weight): weight for weight in module.parameters()}
    for layer in module.modules():
        if isinstance(layer, Linear):
            replaced[id(layer)] = _PackedLinear(layer, dtype)
    return copy.deepcopy(module, replaced)


def working_precision(module: nn.Module) -> torch.dtype:
    """The dtype that autocast asks for, or else that of the weights."""
    weight = next(module.parameters())
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """The hand-written backward passes need one dtype throughout, and attention needs float32.

    So the network casts its inputs once, to the `working_precision`, and every layer follows
    its input.
    """
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def rows_at_once(width: int, device: torch.device) -> int:
    """How many rows of `width` numbers to work on together.

    On a CPU they stay under 32 MiB, above which glibc maps fresh pages for every block.
    """
    rows = min(1024, 7_500_000 // width) if device.type == "cpu" else 2**27 // width
    return max(16, rows // 16 * 16)


def at_least_float32(x: Tensor) -> Tensor:
    return x if x.element_size() >= 4 else x.float()
