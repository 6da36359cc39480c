"""Word embeddings, and the bidirectional GRU that turns them into annotations."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.gru import GRU
from fairseq_mmvnmt.modules.packing import Packing, unpack


class Embedding(nn.Module):
    """Rows have unit length at first, which suits the softmax that shares them.

    A look-up multiplies by √width, so that a GRU's inputs have unit variance.
    """

    def __init__(self, vocabulary: int, width: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * width**-0.5)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        rows = F.embedding(tokens, self.weight) * self.weight.size(1) ** 0.5
        return self.dropout(rows.to(dtype))


@dataclass(frozen=True)
class Annotations:
    states: Tensor  # (batch, length, 2 hidden): h_i, zero at padding
    real: Tensor  # (batch, length): False at padding
    mean: Tensor  # (batch, 2 hidden): h_f, the mean over real tokens


class BidirectionalGRU(nn.Module):
    def __init__(self, input_size: int, hidden: int) -> None:
        super().__init__()
        self.forwards = GRU(input_size, hidden)
        self.backwards = GRU(input_size, hidden)

    def forward(self, embedded: Tensor, real: Tensor) -> Annotations:
        """`embedded` is (batch, length, input), and `real` (batch, length)."""
        packing = Packing.of(real)
        words = embedded.flatten(0, 1)
        halves = [
            unpack(gru(words.index_select(0, places), packing.sizes), places, real.shape)
            for gru, places in (
                (self.forwards, packing.forwards),
                (self.backwards, packing.backwards),
            )
        ]
        states = torch.cat(halves, 2)
        return Annotations(states, real, states.sum(1) / real.sum(1, keepdim=True))
