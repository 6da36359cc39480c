"""The cGRU decoder's weights, and all that happens outside its loop."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Decoded, Encoded
from fairseq_mmvnmt.modules.cgru.gru import recurrent_layer
from fairseq_mmvnmt.modules.cgru.memory import CGRUMemory
from fairseq_mmvnmt.modules.cgru.step import CGRUSequence, StepWeights
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.embedding import LEXICAL_GAIN, SOFTMAX_GAIN, Embedding
from fairseq_mmvnmt.modules.kernels import Linear, at_least_float32
from fairseq_mmvnmt.modules.packing import Packing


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

    def memory_of(self, source: Encoded) -> CGRUMemory:
        """Project the annotations, once for all steps and hypotheses."""
        words, real = source.words
        shape = real.shape
        states = self.annotation_dropout(source.states).flatten(0, 1)
        keys = 2 * at_least_float32(self.keys(states))
        padding = keys.new_zeros(shape).masked_fill_(~real, -math.inf)
        values = at_least_float32(self.values(states)).unflatten(0, shape)
        if self.lexical:
            if values.requires_grad:
                values = values.clone()  # autograd may forbid a change to what a layer returned
            values[:, :, self.widths[0] :].add_(words, alpha=LEXICAL_GAIN)
        return CGRUMemory(
            keys=keys.unflatten(0, shape),
            values=values,
            padding=padding.unsqueeze(1),
            initial=self.initial(source.mean).tanh(),
        )

    def with_latent(self, memory: CGRUMemory, from_latent: Tensor) -> CGRUMemory:
        """Add h'_e's term (batch, 3 hidden) to GRU2's input at every step."""
        term = F.pad(from_latent, (0, self.widths[1])).unsqueeze(1)
        return replace(memory, values=memory.values + term)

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

    def teacher_force(self, previous: Tensor, packing: Packing, memory: CGRUMemory) -> Decoded:
        dtype, batch = memory.initial.dtype, packing.sizes[0]
        words = self.embedding(previous.flatten()[packing.forwards[batch:]], dtype)
        words = F.pad(words, (0, 0, batch, 0))  # the embedding before the first word is zero
        for_gru, for_readout = self.word(words).split(self.widths, 1)
        states, contexts, attention = CGRUSequence.apply(
            for_gru, packing.sizes, *memory, *self.step_weights(dtype)
        )
        return Decoded(self.readout(states, for_readout, contexts), attention)

    def readout(self, state: Tensor, from_word: Tensor, from_context: Tensor) -> Tensor:
        """L_s s_j + L_y E y_{j-1} + L_c c_j, through a tanh unless lexical, times W_o's gain."""
        readout = self.from_state.forward(state) + from_word + from_context
        return SOFTMAX_GAIN * self.readout_dropout.forward(
            readout if self.lexical else readout.tanh()
        )
