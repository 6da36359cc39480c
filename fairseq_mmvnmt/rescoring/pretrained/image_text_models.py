"""Networks that put photographs and text into one space. They give vectors of any length."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.extractor import Extractor
from fairseq_mmvnmt.images.photos import Photo, read_photo
from fairseq_mmvnmt.modules.foreign_layers import fast_inference
from fairseq_mmvnmt.modules.kernels import default_device
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.rescoring.pretrained.networks import load_network, map_by_length

# Text encoders that were taught the space of another model's photographs, and its extractor.
_TEXT_HALVES = {"sentence-transformers/clip-ViT-B-32-multilingual-v1": "clip"}
_KIND = "an image-text model"


class ImageTextModel(Protocol):
    def of_photographs(self, photos: Sequence[Photo]) -> np.ndarray: ...

    def of_texts(self, texts: Sequence[str]) -> np.ndarray: ...


def load_image_text_model(model: Pretrained) -> ImageTextModel:
    extractor = _TEXT_HALVES.get(str(model.location))
    return _TwoHalves(model, extractor) if extractor else _DualEncoder(model)


class _DualEncoder:
    """Such as SigLIP or CLIP."""

    def __init__(self, model: Pretrained) -> None:
        self._model = model
        self._network, self._tokenizer = load_network(model, "AutoModel", _KIND, attention="sdpa")
        if not all(hasattr(self._network, f"get_{side}_features") for side in ("text", "image")):
            raise InputError(f"{model.location} is not {_KIND}, as SigLIP and CLIP are.")
        with model.loading(_KIND) as (name, options):
            from transformers import AutoImageProcessor

            self._processor = AutoImageProcessor.from_pretrained(name, **options)

    @fast_inference()
    def of_photographs(self, photos: Sequence[Photo]) -> np.ndarray:
        """Each is shrunk before the next is read, as photographs can be large."""
        shrunk = [self._processor(read_photo(photo), return_tensors="pt") for photo in photos]
        device = self._network.device
        batch = {name: torch.cat([one[name] for one in shrunk]).to(device) for name in shrunk[0]}
        return self._network.get_image_features(**batch).pooler_output.cpu().numpy()

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        config = self._network.config
        longest = config.text_config.max_position_embeddings
        # SigLIP was trained on text padded to its full length, and reads the padding too.
        reads_padding = config.model_type.startswith("siglip")

        def encode(batch: list[int]) -> np.ndarray:
            inputs = self._tokenizer(
                [texts[place] for place in batch],
                padding="max_length" if reads_padding else "longest",
                max_length=longest,
                truncation=True,
                return_attention_mask=not reads_padding,
                return_token_type_ids=False,
                return_tensors="pt",
            )
            output = self._network.get_text_features(**inputs.to(self._network.device))
            return output.pooler_output.cpu().numpy()

        lengths = [longest if reads_padding else min(longest, 2 + len(text)) for text in texts]
        return np.stack(map_by_length(encode, lengths, self._model))


class _TwoHalves:
    def __init__(self, model: Pretrained, extractor: str) -> None:
        self._model, self._extractor_name = model, extractor

    def of_photographs(self, photos: Sequence[Any]) -> np.ndarray:
        vectors = []
        for result in self._extractor(photos):
            if isinstance(result, InputError):
                raise result
            vectors.append(result)
        return np.stack(vectors)

    def of_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._text_half.of_texts(texts)

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self._extractor_name, device=default_device())

    @cached_property
    def _text_half(self) -> Any:
        from fairseq_mmvnmt.rescoring.pretrained.sentence_vectors import SentenceVectors

        return SentenceVectors(self._model)
