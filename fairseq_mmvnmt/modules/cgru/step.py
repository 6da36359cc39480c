"""One step of dl4mt's conditional GRU, and its run over packed target sentences.

    s'_j = GRU1(E y_{j-1}, s_{j-1})
    α_j  = softmax_i(vᵀ tanh(U s'_j + W h_i + b))
    s_j  = GRU2([Σ α_ji h_i; h'_e], s'_j)

Training, search and scoring all call `step`. Two rewritings make it cheap:

- The context is only ever multiplied by matrices, so the annotations are projected first,
  once a sentence, into `values`. The weights α sum to one, so h'_e's term goes there too.
- tanh(u) = 2 sigmoid(2u) - 1, and the softmax ignores the constant. So attention takes a
  sigmoid, with U, W, b and v doubled beforehand.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fairseq_mmvnmt.modules.cgru.gru import AnyTransition, transition, transition_backward
from fairseq_mmvnmt.modules.cgru.memory import CGRUMemory
from fairseq_mmvnmt.modules.kernels import product, weight_gradient


class StepWeights(NamedTuple):
    first: Tensor  # (3 hidden, hidden): GRU1's recurrent weight
    first_bias: Tensor
    second: Tensor  # (4 hidden, hidden): GRU2's recurrent weight, then 2 U; both read s'_j
    second_bias: Tensor
    energy: Tensor  # (hidden,): 2 v


class Activations(NamedTuple):
    first: AnyTransition
    sigmoids: Tensor  # (batch, hypotheses, source, hidden)
    attention: Tensor  # (batch, hypotheses, source): α_j
    second: AnyTransition  # its state is s_j
    context: Tensor  # (rows, embed): L_c c_j


def step(weights: StepWeights, memory: CGRUMemory, from_word: Tensor, state: Tensor) -> Activations:
    """Advance (batch × hypotheses) rows. A sentence's hypotheses share its memory uncopied.

    `from_word` (rows, 3 hidden) is GRU1's input term, and `state` (rows, hidden) is s_{j-1}.
    """
    batch, hidden = memory.padding.size(0), state.size(1)
    first = transition(from_word, product(state, weights.first, weights.first_bias), state)
    from_first = product(first.state, weights.second, weights.second_bias)

    for_second, query = from_first.split_with_sizes([3 * hidden, hidden], 1)
    sigmoids = memory.sigmoids(query.view(batch, -1, 1, hidden))
    attention = (sigmoids @ weights.energy).add_(memory.padding).softmax(2)
    attended = memory.attended(attention).to(state.dtype)

    from_source, context = attended.tensor_split([3 * hidden], 1)
    second = transition(from_source, for_second, first.state)
    return Activations(first, sigmoids, attention, second, context)


class CGRUSequence(torch.autograd.Function):
    """`step` over packed rows -> s_j, L_c c_j and α_j (which carries no gradient).

    The arguments after `sizes` are the fields of a `CGRUMemory`, longest target first, and
    of a `StepWeights`.
    """

    @staticmethod
    def forward(
        ctx: Any, from_words: Tensor, sizes: list[int], *fields: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        memory, weights = CGRUMemory(*fields[:4]), StepWeights(*fields[4:])
        state = memory.initial
        ctx.steps, outputs = [], []
        for from_word in from_words.split_with_sizes(sizes):
            live = from_word.size(0)
            done = step(weights, memory.between(0, live), from_word, state[:live])
            state = done.second.state
            outputs.append((state, done.context, done.attention[:, 0]))
            if any(ctx.needs_input_grad):
                ctx.steps.append(done)
        ctx.save_for_backward(*fields)
        ctx.sizes = sizes
        states, contexts, attention = map(torch.cat, zip(*outputs, strict=True))
        ctx.mark_non_differentiable(attention)
        return states, contexts, attention

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, d_states: Tensor, d_contexts: Tensor, _: Tensor
    ) -> tuple[Tensor | None, ...]:
        fields = ctx.saved_tensors
        memory, weights = CGRUMemory(*fields[:4]), StepWeights(*fields[4:])
        steps: list[Activations] = ctx.steps
        batch, source, hidden = memory.keys.shape
        gates, rows = 3 * hidden, d_states.size(0)

        d_words, d_recurrent = d_states.new_empty(2, rows, gates)
        d_from_first = d_states.new_empty(rows, gates + hidden)
        d_attended = memory.values.new_zeros(len(steps), batch, memory.values.size(2))
        attention = memory.values.new_zeros(len(steps), batch, source)
        d_keys = torch.zeros_like(memory.keys)
        d_energy = memory.keys.new_empty(len(steps), 1, hidden)
        carried = torch.zeros_like(memory.initial)

        stop = rows
        for j, done in reversed(list(enumerate(steps))):
            live = ctx.sizes[j]
            now = slice(stop - live, stop)
            stop -= live

            d_values, d_second = d_attended[j, :live], d_from_first[now]
            d_state, d_gates = carried[:live] + d_states[now], d_states.new_empty(live, gates)
            d_first = transition_backward(done.second, d_state, d_gates, d_second[:, :gates])
            d_values[:, :gates], d_values[:, gates:] = d_gates, d_contexts[now]

            attention[j, :live] = done.attention[:, 0]
            d_attention = torch.bmm(d_values.unsqueeze(1), memory.values[:live].mT)
            d_scores = torch.ops.aten._softmax_backward_data(
                d_attention, done.attention, 2, d_attention.dtype
            )
            sigmoids = done.sigmoids[:, 0]
            torch.mm(d_scores.view(1, -1), sigmoids.flatten(0, 1), out=d_energy[j])
            # v is a factor of every element of this gradient; it is applied after the sums.
            d_sum = torch.ops.aten.sigmoid_backward(d_scores.mT.expand_as(sigmoids), sigmoids)
            d_keys[:live].add_(d_sum)
            torch.mul(d_sum.sum(1), weights.energy, out=d_second[:, gates:])

            d_first += product(d_second, weights.second.t())
            d_previous = transition_backward(done.first, d_first, d_words[now], d_recurrent[now])
            torch.add(d_previous, product(d_recurrent[now], weights.first.t()), out=carried[:live])

        return (
            d_words,
            None,
            d_keys.mul_(weights.energy),
            torch.bmm(attention.permute(1, 2, 0).contiguous(), d_attended.transpose(0, 1)),
            None,
            carried,
            weight_gradient(d_recurrent, torch.cat([done.first.previous for done in steps])),
            d_recurrent.sum(0),
            weight_gradient(d_from_first, torch.cat([done.first.state for done in steps])),
            d_from_first.sum(0),
            d_energy.sum((0, 1)),
        )
