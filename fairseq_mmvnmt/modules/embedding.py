"""Word embeddings that learn faster than the weights around them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.options import option

LOOKUP_GAIN = 2  # times √width
SOFTMAX_GAIN = 5
LEXICAL_GAIN = 0.5  # of the attended source embeddings, in a lexical readout


@dataclass(frozen=True)
class EmbeddingOptions:
    """Those that every backbone has."""

    share_all_embeddings: bool = option(False, "use the target embeddings for the source too")
    freeze_embeddings: bool = option(
        False, "train neither the embeddings nor the words' biases", adjustable=True
    )

    def check_widths(self, source: int, target: int, lexical: bool) -> None:
        if (self.share_all_embeddings or lexical) and source != target:
            flag = "--readout lexical" if lexical else "--share-all-embeddings"
            raise InputError(
                f"{flag} needs --encoder-embed-dim and --decoder-embed-dim to be "
                f"equal, not {source} and {target}."
            )

    def check_dictionaries(self, joint: bool) -> None:
        if self.share_all_embeddings and not joint:
            raise InputError("--share-all-embeddings needs one dictionary for both languages.")

    def freeze_if_asked(self, *weights: Tensor) -> None:
        for weight in weights:
            weight.requires_grad_(not self.freeze_embeddings)


class Embedding(nn.Module):
    """Stored small, and multiplied up by a look-up and by the softmax that shares the rows.

    Adam moves every weight at about the same pace, and embeddings have much further to go
    than a layer's matrices. A gain on the stored weight is a higher learning rate for it.
    """

    def __init__(
        self,
        vocabulary: int,
        width: int,
        dropout: float,
        lookup_gain: float = LOOKUP_GAIN,
        softmax_gain: float = SOFTMAX_GAIN,
    ) -> None:
        super().__init__()
        self.lookup_gain, self.softmax_gain = lookup_gain * width**0.5, softmax_gain
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * softmax_gain**-1 * width**-0.5)
        self.dropout = Dropout(dropout)

    def look_up(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        return (F.embedding(tokens, self.weight) * self.lookup_gain).to(dtype)

    def forward(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        return self.dropout(self.look_up(tokens, dtype))
