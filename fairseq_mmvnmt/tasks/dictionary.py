"""fairseq's dictionary, able to read `mmvnmt prepare`'s byte pieces and case marks."""

from pathlib import Path
from typing import Any

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_mmvnmt.data.folder import FolderRecord, read_casings
from fairseq_mmvnmt.text.casing import Casing
from fairseq_mmvnmt.text.subwords import join_pieces


class PieceDictionary(Dictionary):
    casing: Casing | None = None  # in a folder with case marks

    @classmethod
    def load(cls, f: Any) -> "PieceDictionary":
        dictionary, path = super().load(f), Path(f)
        if (record := FolderRecord.read(path.parent)) and record.case_marks:
            dictionary.casing = read_casings(path.parent).get(path.stem.removeprefix("dict."))
        return dictionary

    def string(self, tensor: Any, bpe_symbol: str | None = None, *args: Any, **kwargs: Any) -> str:
        if isinstance(tensor, Tensor) and tensor.dim() == 1:
            tensor = tensor.tolist()  # fairseq would make a tensor of each token
        if bpe_symbol != "sentencepiece" or isinstance(tensor, Tensor):
            return super().string(tensor, bpe_symbol, *args, **kwargs)
        text = join_pieces(super().string(tensor, None, *args, **kwargs).split(" "))
        return self.casing.restore(text) if self.casing else text
