"""A sentence-transformers model."""

from collections.abc import Sequence

import numpy as np

from fairseq_mmvnmt.errors import needs_extra
from fairseq_mmvnmt.modules.kernels import default_device
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.rescoring.pretrained.networks import map_by_length, network_options


class SentenceVectors:
    def __init__(self, model: Pretrained) -> None:
        with needs_extra("pretrained"):
            from sentence_transformers import SentenceTransformer

        self._model = model
        with model.loading("a sentence encoder") as (name, options):
            self._encoder = SentenceTransformer(
                name, device=default_device(), model_kwargs=network_options(), **options
            )

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors: (texts, width). A text is cut at the length that the model reads."""

        def encode(batch: list[int]) -> np.ndarray:
            chosen = [texts[place] for place in batch]
            return self._encoder.encode(
                chosen, batch_size=len(chosen), normalize_embeddings=True, show_progress_bar=False
            )

        lengths = [self._encoder.preprocess([text])["input_ids"].numel() for text in texts]
        return np.stack(map_by_length(encode, lengths, self._model))
