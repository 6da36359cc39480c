"""The cGRU decoder's weights, and all that happens outside its loop."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules import cgru
from fairseq_mmvnmt.modules.cgru import CGRUSequence, Memory, StepWeights
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.encoder import SOFTMAX_GAIN, Annotations, Embedding
from fairseq_mmvnmt.modules.gru import recurrent_layer
from fairseq_mmvnmt.modules.kernels import Linear, affine, at_least_float32
from fairseq_mmvnmt.modules.packing import Packing

LEXICAL_GAIN = 0.5


class Advance(NamedTuple):
    state: Tensor  # (rows, hidden): s_j
    readout: Tensor  # (rows, embed): what the softmax layer reads
    attention: Tensor  # (rows, source): α_j


class Decoder(nn.Module):
    """W_o is the target embedding, so the readout is as wide as that.

    So narrow a tanh saturates. A `lexical` readout has none, and adds Σ α_ji E x_i: a short
    way from a source word to its translation.
    """

    def __init__(
        self,
        embedding: Embedding,
        annotation_size: int,
        hidden: int,
        annotation_dropout: float,
        readout_dropout: float,
        lexical: bool,
    ) -> None:
        super().__init__()
        self.lexical = lexical
        vocabulary, embed = embedding.weight.shape
        self.widths = [3 * hidden, embed]  # of `word` and `values`: a GRU's share, the readout's
        self.embedding = embedding
        self.annotation_dropout = Dropout(annotation_dropout)
        self.initial = Linear(annotation_size, hidden)
        self.word = Linear(embed, sum(self.widths))  # GRU1's input weight, and L_y
        self.first = recurrent_layer(hidden)
        self.keys = Linear(annotation_size, hidden)  # W, b
        self.query = Linear(hidden, hidden, bias=False)  # U
        self.energy = nn.Parameter(torch.randn(hidden) * hidden**-0.5)  # v
        self.values = Linear(annotation_size, sum(self.widths))  # GRU2's weight for c_j, and L_c
        self.second = recurrent_layer(hidden)
        self.from_state = Linear(hidden, embed, bias=False)  # L_s
        self.readout_dropout = Dropout(readout_dropout)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary))

    @property
    def output_bias(self) -> Tensor:
        return SOFTMAX_GAIN * self.word_bias

    def remember(self, source: Annotations) -> Memory:
        """Project the annotations, once for all steps and hypotheses."""
        shape = source.real.shape
        states = self.annotation_dropout(source.states).flatten(0, 1)
        keys = at_least_float32(affine(states, 2 * self.keys.weight, 2 * self.keys.bias))
        padding = keys.new_zeros(shape).masked_fill_(~source.real, -math.inf)
        values = at_least_float32(self.values(states)).unflatten(0, shape)
        if self.lexical:
            values = values + F.pad(LEXICAL_GAIN * source.words, (self.widths[0], 0))
        return Memory(
            keys=keys.unflatten(0, shape),
            values=values,
            padding=padding.unsqueeze(1),
            initial=self.initial(source.mean).tanh(),
        )

    def condition(self, memory: Memory, from_latent: Tensor) -> Memory:
        """Add h'_e's term (batch, 3 hidden) to GRU2's input at every step."""
        term = F.pad(from_latent, (0, self.widths[1])).unsqueeze(1)
        return memory._replace(values=memory.values + term)

    def step_weights(self, dtype: torch.dtype) -> StepWeights:
        weights = (
            self.first.weight,
            self.first.bias,
            torch.cat([self.second.weight, 2 * self.query.weight]),
            F.pad(self.second.bias, (0, self.query.out_features)),
        )
        first, first_bias, second, second_bias = (weight.to(dtype) for weight in weights)
        energy = 2 * at_least_float32(self.energy)
        return StepWeights(first, first_bias, second, second_bias, energy)

    def teacher_force(self, previous: Tensor, packing: Packing, memory: Memory) -> Advance:
        """All steps, as packed rows. `previous` (batch, length) is the target moved right.

        `memory` must be in `packing.order`.
        """
        dtype, batch = memory.initial.dtype, packing.sizes[0]
        words = self.embedding(previous.flatten()[packing.forwards[batch:]], dtype)
        words = F.pad(words, (0, 0, batch, 0))  # the embedding before the first word is zero
        for_gru, for_readout = self.word(words).split(self.widths, 1)
        states, contexts, attention = CGRUSequence.apply(
            for_gru, packing.sizes, *memory, *self.step_weights(dtype)
        )
        return Advance(states, self._readout(states, for_readout, contexts), attention)

    def advance(
        self, weights: StepWeights, memory: Memory, words: Tensor | None, state: Tensor
    ) -> Advance:
        """One step, without gradients. `words` (rows,) is None before the first word."""
        if words is None:
            embedded = state.new_zeros(state.size(0), self.widths[1])
        else:
            embedded = self.embedding(words, state.dtype)
        for_gru, for_readout = self.word(embedded).split_with_sizes(self.widths, 1)
        done = cgru.step(weights, memory, for_gru, state)
        readout = self._readout(done.second.state, for_readout, done.context)
        return Advance(done.second.state, readout, done.attention.flatten(0, 1))

    def logits(self, readout: Tensor) -> Tensor:
        """(rows, embed) -> (rows, vocabulary)."""
        return affine(readout, self.embedding.weight, self.output_bias)

    def _readout(self, state: Tensor, from_word: Tensor, from_context: Tensor) -> Tensor:
        """L_s s_j + L_y E y_{j-1} + L_c c_j, through a tanh unless lexical, times W_o's gain."""
        readout = self.from_state(state) + from_word + from_context
        return SOFTMAX_GAIN * self.readout_dropout(readout if self.lexical else readout.tanh())
