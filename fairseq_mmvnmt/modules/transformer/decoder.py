"""The Transformer's decoder. Teacher forcing and search differ only in where keys come from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Decoded, Encoded, Memory
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.embedding import LEXICAL_GAIN, Embedding
from fairseq_mmvnmt.modules.kernels import Linear
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.modules.transformer.grid import Grid
from fairseq_mmvnmt.modules.transformer.layers import (
    Attention,
    Layer,
    LayerNorm,
    Sublayer,
    padding_bias,
    sinusoids,
)
from fairseq_mmvnmt.modules.transformer.options import TransformerOptions
from fairseq_mmvnmt.modules.transformer.past import StepAttention, Store, TransformerState
from fairseq_mmvnmt.text.vocabulary import EOS


@dataclass(frozen=True)
class TransformerMemory(Memory):
    keys_and_values: Tensor  # (batch, source, layers × 2 × width)
    bias: Tensor  # (batch, 1, 1, source): -inf at padding
    words: Tensor  # (batch, source, width): what a lexical readout reads
    from_latent: Tensor  # (batch, width): added to each of the decoder's inputs

    @property
    def real(self) -> Tensor:
        return self.bias[:, 0, 0] == 0

    def by_sentence(self, rows: Tensor) -> Tensor:
        """A sentence's hypotheses are as many queries of its one copy of the keys."""
        return rows.view(self.bias.size(0), -1, rows.size(1))

    def as_rows(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def for_rows(self, sentences: Tensor) -> Memory:
        if not sentences.is_cpu:  # counting would make the host wait
            return super().for_rows(sentences)
        distinct, counts = sentences.unique_consecutive(return_counts=True)
        slots = torch.arange(int(counts.max()))
        real = slots < counts.unsqueeze(1)
        starts = (counts.cumsum(0) - counts).unsqueeze(1)
        keys_and_values, bias, words, from_latent = self.reorder(distinct)
        rows, places = (starts + slots) * real, real.flatten().nonzero()[:, 0]
        return _RowsMemory(keys_and_values, bias, words, from_latent, rows, places)


@dataclass(frozen=True)
class _RowsMemory(TransformerMemory):
    """Sentences with fewer hypotheses are padded, for their attention alone."""

    rows: Tensor  # (batch, most hypotheses): the row in each place
    places: Tensor  # (rows,) each one's in that grid, flattened

    def by_sentence(self, rows: Tensor) -> Tensor:
        return F.embedding(self.rows, rows)

    def as_rows(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)


class DecoderLayer(Layer):
    def __init__(self, options: TransformerOptions) -> None:
        super().__init__(options, options.decoder)
        width = options.decoder.width
        self.to_source = Sublayer(options, width, width, width)  # queries


class Decoder(nn.Module):
    def __init__(self, options: TransformerOptions, embedding: Embedding) -> None:
        super().__init__()
        sizes = options.decoder
        self.width, self.lexical = sizes.width, options.readout == "lexical"
        self.embedding = embedding
        self.keys_and_values = Linear(options.encoder.width, sizes.layers * 2 * sizes.width)
        self.attention = Attention(options, sizes)
        self.layers: Any = nn.ModuleList(DecoderLayer(options) for _ in range(sizes.layers))
        self.norm = LayerNorm(sizes.width) if options.layer_norm == "pre" else nn.Identity()
        self.readout_dropout = Dropout(options.readout_dropout)
        self.word_bias = nn.Parameter(torch.zeros(embedding.weight.size(0)))

    def memory_of(self, source: Encoded) -> TransformerMemory:
        """Every layer's keys and values come from one product."""
        states, (words, real) = source
        grid = Grid.of(real)
        return TransformerMemory(
            keys_and_values=grid.padded(self.keys_and_values(grid.rows(states))),
            bias=padding_bias(real, states.dtype),
            words=words,
            from_latent=states.new_zeros(states.size(0), self.width),
        )

    def teacher_force(
        self, previous: Tensor, packing: Packing, memory: TransformerMemory
    ) -> Decoded:
        grid, length = Grid.of_packing(packing), len(packing.sizes)
        x = self.embedding.look_up(previous.flatten()[packing.forwards], memory.bias.dtype)
        x = x + sinusoids(length, self.width, like=x)[grid.positions]
        x = x + memory.from_latent.index_select(0, grid.places // length)

        def to_self(_: int, projected: Tensor) -> Tensor:
            return grid.rows(self.attention(*grid.padded(projected).chunk(3, 2), None))

        return self._layers(x, memory, to_self, grid.padded, grid.rows)

    def initial_state(self, memory: TransformerMemory) -> TransformerState:
        store = Store(len(self.layers), self.width, like=memory.bias)
        places = memory.bias.new_zeros(memory.bias.size(0), 0, dtype=torch.long)
        return TransformerState(store, places)

    def advance(
        self, memory: TransformerMemory, words: Tensor | None, state: TransformerState
    ) -> tuple[TransformerState, Decoded]:
        """One step, without gradients. `words` (rows,) is None before the first word."""
        (count, step), to_self = state.places.shape, StepAttention(self.attention, state)
        words = state.places.new_full((count,), EOS) if words is None else words
        x = self.embedding.look_up(words, memory.bias.dtype)
        added = memory.from_latent + _position(step, self.width, x.dtype, x.device)
        x = memory.as_rows(memory.by_sentence(x) + added.unsqueeze(1))
        return to_self.state, self._layers(x, memory, to_self, memory.by_sentence, memory.as_rows)

    def _layers(
        self,
        x: Tensor,
        memory: TransformerMemory,
        to_self: Callable[[int, Tensor], Tensor],
        by_sentence: Callable[[Tensor], Tensor],
        as_rows: Callable[[Tensor], Tensor],
    ) -> Decoded:
        """The attention that is shown, and that a lexical readout follows, is the last layer's."""
        source, shown = memory.keys_and_values.split(self.width, 2), []

        def to_source(layer: int, queries: Tensor) -> Tensor:
            inputs = by_sentence(queries), source[2 * layer], source[2 * layer + 1], memory.bias
            if layer < len(self.layers) - 1:
                return as_rows(self.attention.forward(*inputs))
            attended, weights = self.attention.with_weights(*inputs)
            shown.append(weights)
            return as_rows(attended)

        x = self.embedding.dropout(x)
        for number, layer in enumerate(self.layers):
            x = layer.to_self.forward(x, partial(to_self, number))
            x = layer.to_source.forward(x, partial(to_source, number))
            x = layer.feed_forward.forward(x, layer.activate)
        x = self.norm(x)
        if self.lexical:
            x = torch.add(x, as_rows(shown[0] @ memory.words), alpha=LEXICAL_GAIN)
        return Decoded(
            self.embedding.softmax_gain * self.readout_dropout.forward(x), as_rows(shown[0])
        )


@lru_cache(1024)
def _position(step: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return sinusoids(step + 1, width, like=torch.empty(0, dtype=dtype, device=device))[step].clone()
