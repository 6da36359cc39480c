"""Sentence vectors: a trained encoder's states, pooled."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.data.stored_text import stored_sentences
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.inference.loading import load_engine


class SentenceEncoder:
    """The encoder of one of our models, or of a stock `lstm` or `transformer`.

    `mean` pooling averages the states. `last` takes the state that has read the whole sentence:
    one for each direction of a recurrent encoder, or a transformer's at the end of sentence.
    """

    def __init__(self, path: Path | str, data: Path | None, pooling: str = "mean") -> None:
        self.model, self._pooling = load_engine([path], data), pooling

    def stored_sentences(self, data: Path, split: str, most: int) -> list[Tokens]:
        """The encoder's side of a split."""
        return stored_sentences(data, split, self.model.source, self.model.target.language, most)

    def of_text(self, sentences: Sequence[str]) -> Tensor:
        rows = {text: row for row, text in enumerate(dict.fromkeys(sentences))}
        return self.vectors(self.model.source.encode([*rows]))[[rows[text] for text in sentences]]

    def vectors(self, sentences: Sequence[Tokens]) -> Tensor:
        """(sentences, width)."""

        def pooled(batch: Batch) -> Tensor:
            return self.model.pooled_states(batch.source, self._pooling == "mean").cpu()

        vectors = torch.stack(Examples(sentences).map_batches(pooled, self.model.device))
        if not vectors.isfinite().all():
            raise InputError(f"The {self.model.source.language} encoder gives NaN or infinity.")
        return vectors
