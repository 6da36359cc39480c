"""Word embeddings, and the bidirectional GRU that turns them into annotations."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.gru import GRU
from fairseq_mmvnmt.modules.packing import Packing, unpack

LOOKUP_GAIN = 2  # times √width
SOFTMAX_GAIN = 5


class Embedding(nn.Module):
    """Stored small, and multiplied up by a look-up and by the softmax that shares the rows.

    Adam moves every weight at about the same pace, and embeddings have much further to go
    than a GRU's matrices. A gain on the stored weight is a higher learning rate for it.
    """

    def __init__(self, vocabulary: int, width: int, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * 0.2 * width**-0.5)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        rows = F.embedding(tokens, self.weight) * (LOOKUP_GAIN * self.weight.size(1) ** 0.5)
        return self.dropout(rows.to(dtype))


@dataclass(frozen=True)
class Annotations:
    states: Tensor  # (batch, length, 2 hidden): h_i, zero at padding
    real: Tensor  # (batch, length): False at padding
    mean: Tensor  # (batch, 2 hidden): h_f, the mean over real tokens
    words: Tensor  # (batch, length, embed): E x_i


def with_first_word(embedded: Tensor, real: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
    """Both, one column longer on the left, with `word` (batch, width) before each sentence."""
    before = F.one_hot(real.byte().argmax(1), real.size(1) + 1).bool()
    embedded = torch.where(before.unsqueeze(2), word.unsqueeze(1), F.pad(embedded, (0, 0, 1, 0)))
    return embedded, F.pad(real, (1, 0)) | before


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
        return Annotations(states, real, states.sum(1) / real.sum(1, keepdim=True), embedded)
