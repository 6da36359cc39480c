"""Word embeddings that learn faster than the weights around them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.dropout import Dropout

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

    def look_up(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        rows = F.embedding(tokens, self.weight) * (LOOKUP_GAIN * self.weight.size(1) ** 0.5)
        return rows.to(dtype)

    def forward(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        return self.dropout(self.look_up(tokens, dtype))
