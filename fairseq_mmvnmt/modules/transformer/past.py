"""The keys and values of the words written so far, which stay where they were first stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import State
from fairseq_mmvnmt.modules.transformer.layers import Attention


class Store:
    """Has a place for each word that any hypothesis has read. It only grows."""

    def __init__(self, layers: int, width: int, like: Tensor) -> None:
        self.vectors = like.new_empty(layers, 2, 0, width)  # keys, then values
        self.used = 0

    def reserve(self, count: int) -> slice:
        start, self.used = self.used, self.used + count
        if self.used > (old := self.vectors).size(2):
            self.vectors = old.new_empty(old.size(0), 2, 2 * self.used + 8 * count, old.size(3))
            self.vectors[:, :, :start] = old[:, :, :start]
        return slice(start, self.used)


@dataclass(frozen=True)
class TransformerState(State):
    store: Store  # shared by all the states of one search
    places: Tensor  # (hypotheses, steps) in the store

    def reorder(self, rows: Tensor) -> "TransformerState":
        return TransformerState(self.store, self.places.index_select(0, rows))

    def between(self, start: int, stop: int) -> "TransformerState":
        return TransformerState(self.store, self.places[start:stop])

    def followed_by(self, others: Sequence["TransformerState"]) -> "TransformerState":
        places = [part.places for part in (self, *others)]
        return TransformerState(self.store, torch.cat(places)) if others else self


class StepAttention:
    """One step's self-attention, for every layer."""

    def __init__(self, attention: Attention, before: TransformerState) -> None:
        self._attention, self._heads, store = attention, attention.heads, before.store
        new = store.reserve(before.places.size(0))
        own = torch.arange(new.start, new.stop, device=before.places.device).unsqueeze(1)
        self.state = TransformerState(store, torch.cat([before.places, own], 1))
        self._stored = store.vectors.flatten(0, 1).unbind()
        self._new = store.vectors[:, :, new].transpose(1, 2).unbind()

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """Each row's query, key and value (rows, 3 width) -> (rows, width)."""
        rows, steps = self.state.places.shape
        projected = projected.view(rows, 3, -1)
        self._new[layer].copy_(projected[:, 1:])
        query, (keys, values) = projected[:, :1], self._stored[2 * layer : 2 * layer + 2]
        keys = F.embedding(self.state.places, keys)
        if not query.is_cpu or self._attention.dropout.present_rate:
            values = F.embedding(self.state.places, values)
            return self._attention(query, keys, values, query.new_zeros(1, steps))[:, 0]
        # The fused kernel would make two tiny matrix products for each row and head.
        scores = keys.mul_(query).view(-1, self._scale.size(0)).mv(self._scale)
        weights = scores.view(rows, steps, -1).softmax(1).transpose(1, 2).flatten()
        bags = values.view(-1, self._scale.size(0)), *self._bags
        return torch.embedding_bag(*bags, per_sample_weights=weights)[0].view(rows, -1)

    @cached_property
    def _scale(self) -> Tensor:
        """A product with it sums over a head, and divides by √width."""
        width = self._stored[0].size(1) // self._heads
        return self._stored[0].new_full((width,), width**-0.5)

    @cached_property
    def _bags(self) -> tuple[Tensor, Tensor]:
        """The places of each row's and head's values, and where each such run starts."""
        places = self.state.places
        by_head = torch.arange(self._heads).unsqueeze(1).add(places.unsqueeze(1), alpha=self._heads)
        return by_head.flatten(), torch.arange(0, by_head.numel(), places.size(1))
