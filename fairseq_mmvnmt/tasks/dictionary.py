"""fairseq's dictionary, able to join the byte pieces that `mmvnmt prepare` uses."""

from typing import Any

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_mmvnmt.text.subwords import join_pieces


class PieceDictionary(Dictionary):
    def string(self, tensor: Any, bpe_symbol: str | None = None, *args: Any, **kwargs: Any) -> str:
        if isinstance(tensor, Tensor) and tensor.dim() == 1:
            tensor = tensor.tolist()  # fairseq would make a tensor of each token
        if bpe_symbol != "sentencepiece" or isinstance(tensor, Tensor):
            return super().string(tensor, bpe_symbol, *args, **kwargs)
        return join_pieces(super().string(tensor, None, *args, **kwargs).split(" "))
