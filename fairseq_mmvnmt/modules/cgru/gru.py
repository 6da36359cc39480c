"""The GRU's gates, their derivative, and a GRU run over packed sentences.

Gates lie side by side as in `torch.nn.GRU`: reset, update, candidate. The backward pass is
written out so that a recurrent weight's gradient is one product a batch, not one a step.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from fairseq_mmvnmt.modules.kernels import Linear, product, tanh_, weight_gradient

sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
tanh_backward = torch.ops.aten.tanh_backward.grad_input


class Transition(NamedTuple):
    """One GRU step, with what its derivative needs. Each is (rows, hidden) but `gates`."""

    state: Tensor
    previous: Tensor
    gates: Tensor  # (rows, 2 hidden): reset and update
    candidate: Tensor
    recurrent_candidate: Tensor


class FusedTransition(NamedTuple):
    """The same from the one CUDA kernel behind `torch.nn.GRUCell`."""

    state: Tensor
    previous: Tensor
    workspace: Tensor


AnyTransition = Transition | FusedTransition


def transition(from_input: Tensor, from_state: Tensor, previous: Tensor) -> AnyTransition:
    """A GRU step, given W x + b and U s + b, each (rows, 3 hidden)."""
    if previous.is_cuda:
        state, workspace = torch.ops.aten._thnn_fused_gru_cell(from_input, from_state, previous)
        return FusedTransition(state, previous, workspace)
    widths = [2 * previous.size(1), previous.size(1)]
    input_gates, input_candidate = from_input.split_with_sizes(widths, 1)
    state_gates, state_candidate = from_state.split_with_sizes(widths, 1)
    gates = (input_gates + state_gates).sigmoid_()
    reset, update = gates.chunk(2, 1)
    candidate = tanh_(torch.addcmul(input_candidate, reset, state_candidate))
    state = torch.lerp(candidate, previous, update)
    return Transition(state, previous, gates, candidate, state_candidate)


def transition_backward(
    step: AnyTransition, d_state: Tensor, d_from_input: Tensor, d_from_state: Tensor
) -> Tensor:
    """Fill the last two arguments; return the gradient that goes straight to `previous`."""
    if isinstance(step, FusedTransition):
        fused = torch.ops.aten._thnn_fused_gru_cell_backward(d_state, step.workspace, False)
        d_from_input.copy_(fused[0])
        d_from_state.copy_(fused[1])
        return fused[2]
    hidden = d_state.size(1)
    reset, update = step.gates.chunk(2, 1)
    d_reset, d_update, d_candidate = d_from_input.chunk(3, 1)
    d_gates = d_from_input[:, : 2 * hidden]

    d_previous = d_state * update
    tanh_backward(d_state - d_previous, step.candidate, grad_input=d_candidate)
    torch.mul(d_candidate, step.recurrent_candidate, out=d_reset)
    torch.mul(d_state, step.previous - step.candidate, out=d_update)
    sigmoid_backward(d_gates, step.gates, grad_input=d_gates)
    d_from_state[:, : 2 * hidden] = d_gates
    torch.mul(d_candidate, reset, out=d_from_state[:, 2 * hidden :])
    return d_previous


class GRUSequence(torch.autograd.Function):
    """Packed W x + b (rows, 3 hidden) -> packed states (rows, hidden), from a zero state."""

    @staticmethod
    def forward(
        ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        state = from_input.new_zeros(sizes[0], weight.size(1))
        steps = []
        for inputs in from_input.split_with_sizes(sizes):
            state = state[: inputs.size(0)]
            steps.append(transition(inputs, product(state, weight, bias), state))
            state = steps[-1].state
        ctx.save_for_backward(weight)
        ctx.steps, ctx.sizes = steps, sizes
        return torch.cat([step.state for step in steps])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        (weight,) = ctx.saved_tensors
        d_from_input = d_states.new_empty(d_states.size(0), weight.size(0))
        d_from_state = torch.empty_like(d_from_input)
        by_step = [x.split_with_sizes(ctx.sizes) for x in (d_states, d_from_input, d_from_state)]
        carried = d_states.new_zeros(ctx.sizes[0], d_states.size(1))
        for step, d_state, d_input, d_recurrent in reversed(
            list(zip(ctx.steps, *by_step, strict=True))
        ):
            live = carried[: d_state.size(0)]
            d_previous = transition_backward(step, live + d_state, d_input, d_recurrent)
            torch.add(d_previous, product(d_recurrent, weight.t()), out=live)
        previous = torch.cat([step.previous for step in ctx.steps])
        return d_from_input, weight_gradient(d_from_state, previous), d_from_state.sum(0), None


def recurrent_layer(hidden: int) -> Linear:
    """U and b of a GRU, with each gate's matrix orthogonal as in dl4mt."""
    layer = Linear(hidden, 3 * hidden)
    for gate in layer.weight.data.chunk(3):
        nn.init.orthogonal_(gate)
    return layer


class GRU(nn.Module):
    def __init__(self, input_size: int, hidden: int) -> None:
        super().__init__()
        self.input = Linear(input_size, 3 * hidden)
        self.recurrent = recurrent_layer(hidden)

    def forward(self, x: Tensor, sizes: list[int]) -> Tensor:
        """Packed (rows, input) -> packed (rows, hidden)."""
        weight, bias = self.recurrent.weight.to(x.dtype), self.recurrent.bias.to(x.dtype)
        return GRUSequence.apply(self.input(x), weight, bias, sizes)
