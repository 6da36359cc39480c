"""Sentence vectors: the mean of a trained fairseq encoder's states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq.data import data_utils
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.inference.loading import codecs, load_models
from fairseq_mmvnmt.models.translation_model import TranslationModel

_BATCH_TOKENS = 4096


class SentenceEncoder:
    """The encoder of one of our checkpoints, or of a stock `lstm` or `transformer`."""

    def __init__(self, checkpoint: Path, data: Path) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        task, (self._model,) = load_models([checkpoint], data, self._device)
        self.data = data
        self.language: str = task.cfg.source_lang
        self.other_language: str = task.cfg.target_lang
        self._dictionary = task.source_dictionary
        self._codec, _ = codecs(task)

    def training_sentences(self) -> Any:
        """The encoder's side of the training pairs, as a fairseq dataset of token tensors."""
        languages = self.language, self.other_language
        for pair in (languages, languages[::-1]):
            prefix = self.data / f"train.{'-'.join(pair)}.{self.language}"
            if (
                found := data_utils.load_indexed_dataset(str(prefix), self._dictionary)
            ) is not None:
                return found
        raise InputError(f"{self.data} has no train split in {self.language}.")

    def tokens(self, sentences: Sequence[str]) -> list[Tensor]:
        """Each sentence as this encoder's own tokens, with the end of sentence."""
        return self._codec.encode(sentences, as_stored=True)

    @torch.no_grad()
    def vectors(self, sentences: Sequence[Tensor]) -> Tensor:
        """(sentences, width), from the sentences' tokens."""
        order = sorted(range(len(sentences)), key=lambda i: -len(sentences[i]))
        pooled, start = [], 0
        while start < len(order):
            batch = order[start : start + _BATCH_TOKENS // len(sentences[order[start]])]
            start += len(batch)
            tokens = pad_sequence(
                [sentences[i] for i in batch], True, self._dictionary.pad(), padding_side="left"
            )
            pooled.append(self._mean_state(tokens.to(self._device)).cpu())
        vectors = torch.cat(pooled)[torch.tensor(order).argsort()]
        if not vectors.isfinite().all():
            raise InputError(f"The {self.language} encoder gives NaN or infinity.")
        return vectors

    def _mean_state(self, tokens: Tensor) -> Tensor:
        """`tokens` (batch, length) are padded on the left, longest first, as fairseq's are."""
        if isinstance(self._model, TranslationModel):
            return self._model.network.annotate(tokens, torch.float32).mean
        real = tokens.ne(self._dictionary.pad())
        lengths = real.sum(1)
        output = self._model.encoder(tokens, src_lengths=lengths)
        if isinstance(output, dict):  # a transformer keeps the padding where it was
            total = (output["encoder_out"][0] * real.t().unsqueeze(2)).sum(0)
        else:  # an lstm moves it to the right, and fills it with the number of <pad>
            total = (output[0] * real.flip(1).t().unsqueeze(2)).sum(0)
        return total / lengths.unsqueeze(1)
