"""Sentence vectors: the mean of a trained fairseq encoder's states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq.data import data_utils
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_mmvnmt.data.folder import SUBWORDS, read_subwords
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.checkpoints import disarm_stock_config, read_checkpoint
from fairseq_mmvnmt.models.translation_model import ARCHITECTURES, TranslationModel
from fairseq_mmvnmt.registration import register
from fairseq_mmvnmt.text.subwords import subword_scheme

MAX_TOKENS = 1024  # in a sentence
_BATCH_TOKENS = 4096


class SentenceEncoder:
    """The encoder of one of our checkpoints, or of a stock `lstm` or `transformer`."""

    def __init__(self, checkpoint: Path, data: Path) -> None:
        register()
        cfg, weights = read_checkpoint(checkpoint)
        self.data = data
        self.language: str = cfg.task.source_lang
        self.other_language: str = cfg.task.target_lang
        if self.language is None:  # fairseq saves only the languages that the user typed
            recorded = getattr(cfg.model, "languages", "")
            pair = recorded.split("-", 1) if recorded else data_utils.infer_language_pair(str(data))
            self.language, self.other_language = pair
        # The text task is enough: no encoder's states depend on an image.
        task = TranslationTask.setup_task(
            TranslationConfig(
                data=str(data), source_lang=self.language, target_lang=self.other_language
            )
        )
        if getattr(cfg.model, "_name", None) not in ARCHITECTURES:
            disarm_stock_config(cfg.model)
        self._model = task.build_model(cfg.model, from_checkpoint=True)
        try:
            self._model.load_state_dict(weights, model_cfg=cfg.model)
        except RuntimeError:
            raise InputError(f"{checkpoint} does not fit the dictionaries in {data}.") from None
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model.to(self._device).eval()

        self._dictionary = task.source_dictionary
        self._subwords = read_subwords(data) if (data / SUBWORDS).exists() else None
        if self._subwords is not None:
            self._piece_ids = [self._dictionary.index(piece) for piece in self._subwords.pieces]
        elif subword_scheme(self._dictionary.symbols):
            raise InputError(
                f"{data} is in subwords, so splitting candidates needs their SentencePiece model. "
                f"Copy it to {data / SUBWORDS}."
            )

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
        if self._subwords is None:
            ids = [[self._dictionary.index(word) for word in line.split()] for line in sentences]
        else:
            ids = [[self._piece_ids[i] for i in line] for line in self._subwords.encode(sentences)]
        return [torch.tensor([*line, self._dictionary.eos()]) for line in ids]

    @torch.no_grad()
    def vectors(self, sentences: Sequence[Tensor]) -> Tensor:
        """(sentences, width), from the sentences' tokens."""
        order = sorted(range(len(sentences)), key=lambda i: -len(sentences[i]))
        if len(longest := sentences[order[0]]) > MAX_TOKENS:
            raise InputError(
                f"A sentence has {len(longest):,} tokens, and the limit is {MAX_TOKENS:,}: "
                f"{self._dictionary.string(longest[:12], 'sentencepiece')!r}..."
            )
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
