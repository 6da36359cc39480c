"""Sentence vectors: a trained fairseq encoder's states, pooled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import data_utils
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_mmvnmt.data.codec import MAX_TOKENS
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.inference.loading import codecs, load_models
from fairseq_mmvnmt.models.translation_model import TranslationModel

_BATCH_TOKENS = 4096


class SentenceEncoder:
    """The encoder of one of our checkpoints, or of a stock `lstm` or `transformer`.

    `mean` pooling averages the states. `last` takes the state that has read the whole sentence:
    one for each direction of a recurrent encoder, or a transformer's at the end of sentence.
    """

    def __init__(self, checkpoint: Path, data: Path, pooling: str = "mean") -> None:
        task, (self._model,) = load_models([checkpoint], data)
        self.data, self._pooling = data, pooling
        self.language: str = task.cfg.source_lang
        self.other_language: str = task.cfg.target_lang
        self._dictionary = task.source_dictionary
        self._codec, _ = codecs(task)

    def stored_sentences(self, split: str) -> Any:
        """The encoder's side of a split, as a fairseq dataset of token tensors."""
        languages = self.language, self.other_language
        for pair in (languages, languages[::-1]):
            prefix = self.data / f"{split}.{'-'.join(pair)}.{self.language}"
            if (
                found := data_utils.load_indexed_dataset(str(prefix), self._dictionary)
            ) is not None:
                return found
        raise InputError(f"{self.data} has no {split} split in {self.language}.")

    def fits(self, lengths: np.ndarray) -> np.ndarray:
        return lengths <= min(MAX_TOKENS, self._model.encoder.max_positions())

    def tokens(self, sentences: Sequence[str]) -> list[Tensor]:
        """Each sentence as this encoder's own tokens, with the end of sentence."""
        return self._codec.encode(sentences, as_stored=True)

    def of_text(self, sentences: Sequence[str]) -> Tensor:
        return self.vectors(self.tokens(sentences))

    @torch.no_grad()
    def vectors(self, sentences: Sequence[Tensor]) -> Tensor:
        """(sentences, width), from the sentences' tokens."""
        lengths = np.array([tokens.size(0) for tokens in sentences])
        order = np.argsort(-lengths, kind="stable")
        device = next(self._model.parameters()).device
        pooled, start = [], 0
        while start < len(order):
            batch = order[start : start + _BATCH_TOKENS // lengths[order[start]]]
            start += len(batch)
            rows = [sentences[i] for i in batch.tolist()]
            tokens = pad_sequence(rows, True, self._dictionary.pad(), padding_side="left")
            pooled.append(self._pooled(tokens.to(device)).cpu())
        vectors = torch.cat(pooled)[order.argsort()]
        if not vectors.isfinite().all():
            raise InputError(f"The {self.language} encoder gives NaN or infinity.")
        return vectors

    def _pooled(self, tokens: Tensor) -> Tensor:
        """`tokens` (batch, length) are padded on the left, longest first, as fairseq's are."""
        real = tokens.ne(self._dictionary.pad())
        lengths, mean = real.sum(1), self._pooling == "mean"
        if isinstance(self._model, TranslationModel):
            annotations = self._model.network.annotate(tokens, torch.float32)
            if mean:
                return annotations.mean
            forwards, backwards = annotations.states.chunk(2, 2)
            first = backwards[torch.arange(len(tokens)), tokens.size(1) - lengths]
            return torch.cat([forwards[:, -1], first], 1)

        output = self._model.encoder(tokens, src_lengths=lengths)
        if isinstance(output, dict):  # a transformer keeps the padding where it was
            states, last = output["encoder_out"][0], output["encoder_out"][0][-1]
        else:  # an lstm moves it to the right, and fills it with the number of <pad>
            states, last, real = output[0], output[1][-1], real.flip(1)
        return (states * real.t().unsqueeze(2)).sum(0) / lengths.unsqueeze(1) if mean else last
