"""The Transformer's decoder. Teacher forcing and search differ only in where keys come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Decoded, Encoded, Memory, State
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


@dataclass(frozen=True)
class TransformerState(State):
    """Reordering only renumbers `rows`, so that a step copies the past once."""

    past: Tensor  # (steps, stored hypotheses, layers × 2 × width): keys and values
    rows: Tensor  # (hypotheses,) where each is stored

    def reorder(self, rows: Tensor) -> "TransformerState":
        return TransformerState(self.past, self.rows[rows])

    def between(self, start: int, stop: int) -> "TransformerState":
        return TransformerState(self.past, self.rows[start:stop])

    def followed_by(self, others: Sequence["TransformerState"]) -> "TransformerState":
        if not others:
            return self
        parts = self, *others
        starts = accumulate((part.past.size(1) for part in parts), initial=0)
        rows = [part.rows + start for part, start in zip(parts, starts, strict=False)]
        return TransformerState(torch.cat([part.past for part in parts], 1), torch.cat(rows))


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
        batch, _, width = memory.keys_and_values.shape
        past = memory.keys_and_values.new_zeros(0, batch, width)
        return TransformerState(past, torch.arange(batch, device=past.device))

    def advance(
        self, memory: TransformerMemory, words: Tensor | None, state: TransformerState
    ) -> tuple[TransformerState, Decoded]:
        """One step, without gradients. `words` (rows,) is None before the first word."""
        step, count = state.past.size(0), state.rows.size(0)
        past = state.past.new_empty(step + 1, count, state.past.size(2))
        torch.index_select(state.past, 1, state.rows, out=past[:step])
        of_layer = past.split(2 * self.width, 2)

        def by_sentence(rows: Tensor) -> Tensor:
            """A sentence's hypotheses are as many queries of its one copy of the keys."""
            return rows.unflatten(0, (memory.bias.size(0), -1))

        def as_rows(padded: Tensor) -> Tensor:
            return padded.flatten(0, 1)

        def to_self(layer: int, projected: Tensor) -> Tensor:
            of_layer[layer][step] = projected[:, self.width :]
            return self.attention.of_last(projected[:, : self.width], *of_layer[layer].chunk(2, 2))

        words = torch.full_like(state.rows, EOS) if words is None else words
        x = self.embedding.look_up(words, past.dtype)
        x = x + sinusoids(step + 1, self.width, like=x)[step]
        x = as_rows(by_sentence(x) + memory.from_latent.unsqueeze(1))
        decoded = self._layers(x, memory, to_self, by_sentence, as_rows)
        return TransformerState(past, torch.arange(count, device=past.device)), decoded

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
