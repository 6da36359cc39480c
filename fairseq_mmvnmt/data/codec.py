"""Between ordinary sentences and a model's tokens, in the way that its data folder was made."""

import io
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_mmvnmt.data.folder import BPE_CODES, SUBWORDS, FolderRecord, read_subwords
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.subwords import SPACE, subword_scheme

logger = logging.getLogger(__name__)

MAX_TOKENS = 1024  # in a sentence


class Codec:
    """One language of a folder. `as_stored` text is like the folder's own, perhaps tokenised."""

    def __init__(self, folder: Path, language: str, dictionary: Dictionary) -> None:
        self._folder, self._language, self._dictionary = folder, language, dictionary
        record = FolderRecord.read(folder)
        self._moses = record is not None and record.tokenized
        self._scheme = subword_scheme(dictionary.symbols)
        self._subwords = read_subwords(folder) if (folder / SUBWORDS).exists() else None
        self._bpe = None
        if self._scheme == "subword_nmt" and (folder / BPE_CODES).exists():
            from subword_nmt.apply_bpe import BPE

            self._bpe = BPE(io.StringIO("\n".join(read_lines(folder / BPE_CODES))))
        self._piece_ids = list(
            map(dictionary.index, self._subwords.pieces if self._subwords else [])
        )

    def encode(self, sentences: Sequence[str], as_stored: bool) -> list[Tensor]:
        """Each sentence's tokens, with the end of sentence."""
        if self._moses and not as_stored:
            from fairseq_mmvnmt.text.moses import tokenize_like_multi30k

            sentences = list(tokenize_like_multi30k(sentences, self._language))
        if self._bpe is not None:
            sentences = [self._bpe.segment(line.replace("@@ ", "")) for line in sentences]
        if self._subwords is not None:
            ids = [[self._piece_ids[i] for i in line] for line in self._subwords.encode(sentences)]
        elif (
            self._scheme is None or self._bpe or (as_stored and any(map(self._is_split, sentences)))
        ):
            ids = [[self._dictionary.index(word) for word in line.split()] for line in sentences]
            if not as_stored and (
                unknown := sum(line.count(self._dictionary.unk()) for line in ids)
            ):
                logger.warning(
                    f"{unknown:,} words are unknown. {self._folder} does not record how its text "
                    "was prepared, so tokenise the input in the same way."
                )
        else:
            model = SUBWORDS if self._scheme == "sentencepiece" else BPE_CODES
            raise InputError(
                f"{self._folder} is in subwords, and this text is not already split into them. "
                f"Copy the model that made them to {self._folder / model}."
            )
        for sentence, line in zip(sentences, ids, strict=True):
            if len(line) >= MAX_TOKENS:
                raise InputError(
                    f"A sentence has {len(line) + 1:,} tokens, and the limit is {MAX_TOKENS:,}: "
                    f"{sentence[:60]!r}..."
                )
        return [torch.tensor([*line, self._dictionary.eos()]) for line in ids]

    def _is_split(self, sentence: str) -> bool:
        return subword_scheme(sentence.split()) == self._scheme

    def decode(
        self, sentences: Iterable[Tensor], as_stored: bool, references: bool = False
    ) -> list[str]:
        """An unknown word in `references` is spelt so that no translation matches it."""
        space = SPACE if self._scheme == "sentencepiece" else ""
        unknown = space + self._dictionary.unk_string(references)
        lines = [
            self._dictionary.string(tokens, self._scheme, unk_string=unknown)
            for tokens in sentences
        ]
        if not self._moses or as_stored:
            return lines
        from fairseq_mmvnmt.text.moses import detokenize

        return list(detokenize(lines, self._language))
