"""What the cGRU's attention reads, and the layouts in which search reads it faster."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Memory

_LARGEST_KEY = 60  # below it, a query's exponential overflows only where the sigmoid is flat
_ONE = torch.ones((), device="cpu")


@dataclass(frozen=True)
class CGRUMemory(Memory):
    """Attention is in at least float32, whatever the precision of the states.

    Its products are too small to gain from less, and each of their many shapes would be
    compiled afresh.
    """

    keys: Tensor  # (batch, source, hidden): 2 (W h_i + b)
    values: Tensor  # (batch, source, 3 hidden + embed): terms for GRU2 and the readout
    padding: Tensor  # (batch, 1, source): -inf at padding, else 0
    initial: Tensor  # (batch, hidden): s_0

    @property
    def real(self) -> Tensor:
        return self.padding[:, 0] == 0

    def sigmoids(self, query: Tensor) -> Tensor:
        """(batch, hypotheses, 1, hidden) -> (batch, hypotheses, source, hidden)."""
        return (self.keys.unsqueeze(1) + query).sigmoid_()

    def attended(self, attention: Tensor) -> Tensor:
        """Σ α_ji values_i: (batch, hypotheses, source) -> (rows, 3 hidden + embed)."""
        return torch.bmm(attention, self.values).flatten(0, 1)

    def for_search(self) -> "CGRUMemory":
        if not (self.keys.is_cpu and self.keys.abs().max() < _LARGEST_KEY):
            return self
        return _SearchMemory(self.keys.neg().exp_(), self.values, self.padding, self.initial)


@dataclass(frozen=True)
class _SearchMemory(CGRUMemory):
    """Holds exp(-k) as its keys, so that no step takes an exponential at each source position."""

    def sigmoids(self, query: Tensor) -> Tensor:
        return _sigmoids(self.keys.unsqueeze(1), query)

    def for_search(self) -> CGRUMemory:
        return self

    def for_rows(self, sentences: Tensor) -> CGRUMemory:
        """Sentences of like length are neighbours, so they may share some padding on the left."""
        length, padding = self.keys.size(1), self.padding.index_select(0, sentences)
        first = int(padding.amax((0, 1)).argmax())
        places = torch.arange(first, length).add(sentences.unsqueeze(1), alpha=length)
        keys, values = self.keys.flatten(0, 1), self.values.flatten(0, 1)
        return _RowsMemory(keys, values, padding[:, :, first:], self.initial, places)


@dataclass(frozen=True)
class _RowsMemory(_SearchMemory):
    """Its keys and values have a row for each source token of the whole batch."""

    places: Tensor  # (rows, source) among those

    def sigmoids(self, query: Tensor) -> Tensor:
        keys = F.embedding(self.places.unsqueeze(1), self.keys)
        return _sigmoids(keys, query, out=keys)

    def attended(self, attention: Tensor) -> Tensor:
        weights = attention.flatten(1)
        return F.embedding_bag(self.places, self.values, mode="sum", per_sample_weights=weights)


def _sigmoids(of_keys: Tensor, query: Tensor, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-k) exp(-q))."""
    of_query = query.neg().to(of_keys.dtype).exp_()
    return torch.addcmul(_ONE, of_keys, of_query, out=out).reciprocal_()
