"""Sahashi et al.'s feature with a multilingual sentence encoder, which needs no mapping."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairseq_mmvnmt.rescoring.feature import Chunk, Context, Feature
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.rescoring.pretrained.plain_text import as_written


class SentenceCosine(Feature):
    name = "sentence_encoder"
    reads_images = False

    def __init__(self, model: Pretrained) -> None:
        self.model = model

    @classmethod
    def named(cls, name: str) -> "SentenceCosine":
        return cls(Pretrained.named(name))

    def score(self, chunk: Chunk) -> ArrayLike:
        rows = {
            text: row for row, text in enumerate(dict.fromkeys(chunk.sources + chunk.candidates))
        }
        vectors = self._encoder.of_texts(list(map(as_written, rows)))
        sources, candidates = (
            vectors[[rows[text] for text in side]] for side in (chunk.sources, chunk.candidates)
        )
        return np.einsum("ij,ij->i", sources, candidates)

    def identity(self, context: Context) -> object:
        return self.model.identity

    def stored(self, home: Path) -> dict[str, Any]:
        return {"pretrained": self.model.stored(home)}

    @classmethod
    def restored(cls, stored: Any, owner: Path) -> Feature:
        return cls(Pretrained.checked(stored["pretrained"], owner))

    @cached_property
    def _encoder(self) -> Any:
        from fairseq_mmvnmt.rescoring.pretrained.sentence_vectors import SentenceVectors

        return SentenceVectors(self.model)
