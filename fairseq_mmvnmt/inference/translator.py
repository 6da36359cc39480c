"""The Python interface: ordinary sentences and photographs in, text and numbers out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.inference.engine import MAX_BEAM, Batch, Engine, Examples, Location
from fairseq_mmvnmt.inference.image_inputs import Image, ImageReader
from fairseq_mmvnmt.modules.image import IMAGE_MODES


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log p in nats, divided by tokens ** length_penalty


@dataclass(frozen=True)
class Score:
    log_prob: float  # of the whole translation, in nats
    tokens: int  # subwords, with the end of sentence


@dataclass(frozen=True)
class Embeddings:
    source: NDArray[np.float32]  # (sentences, 2 hidden): the mean annotation
    z_mean: NDArray[np.float32]  # (sentences, latent) of the prior; no columns for a cgru
    z_log_variance: NDArray[np.float32]


@dataclass(frozen=True)
class Attention:
    source: list[str]  # subwords, as the model saw them
    target: list[str]
    weights: NDArray[np.float32]  # (target, source); each row sums to 1


class Translator:
    """An image is a photograph's path, a feature vector, or None for a sentence that has none."""

    def __init__(self, engine: Engine, images: ImageReader, tokenized: bool) -> None:
        self.engine = engine
        self._images, self._tokenized = images, tokenized
        self._source, self._target = engine.codecs

    @staticmethod
    def load(
        path: Location | Sequence[Location],
        data: Location,
        *,
        device: str | None = None,
        tokenized: bool = False,
        image_features: Location | None = None,
        image_mode: str | None = None,
        extractor: str | None = None,
        extractor_weights: Location | None = None,
        source_mask: str | None = None,
        seed: int = 1,
    ) -> "Translator":
        """Load a checkpoint, or several as an ensemble, with the folder that it was trained on.

        The keywords are the options of `mmvnmt translate`. With `image_features`, an image
        that is a `str` names a row of that store.
        """
        if image_mode not in (None, *IMAGE_MODES):
            raise InputError(f"image_mode must be one of {IMAGE_MODES}, not {image_mode!r}.")
        engine = Engine.load(
            [path] if isinstance(path, str | os.PathLike) else path,
            data,
            device,
            seed,
            image_mode=image_mode,
            source_mask=source_mask,
        )
        store, weights = (Path(p) if p else None for p in (image_features, extractor_weights))
        return Translator(engine, ImageReader(engine.models, store, extractor, weights), tokenized)

    @overload
    def translate(self, sentences: str, images: Image = None, *, beam: int = 12) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(
        self, sentences: Sequence[str], images: Sequence[Image] | None = None, *, beam: int = 12
    ) -> list[str]: ...

    def translate(self, sentences, images=None, *, beam=12):  # type: ignore[no-untyped-def]
        """The best translation of one sentence, or of each of several."""
        if isinstance(sentences, str):
            return self.translate([sentences], [images], beam=beam)[0]
        return [found[0].text for found in self.nbest(sentences, images, 1, beam=beam)]

    def nbest(
        self,
        sentences: Sequence[str],
        images: Sequence[Image] | None = None,
        count: int = 12,
        *,
        beam: int = 12,
        length_penalty: float = 1,
    ) -> list[list[Translation]]:
        """Each sentence's `count` best translations. An empty one has one, which is empty."""
        examples = self._examples(sentences, images)
        return self._search(examples, _blank(sentences), count, beam, length_penalty)

    def sample(
        self,
        sentences: Sequence[str],
        images: Sequence[Image] | None = None,
        count: int = 5,
        *,
        scale: float = 1,
        beam: int = 12,
        length_penalty: float = 1,
    ) -> list[list[Translation]]:
        """The best translation for each of `count` draws of z, at `scale` times its deviation."""
        if not any(model.network.latent for model in self.engine.models):
            raise InputError("Sampling z needs a model with a latent variable: vnmt or mmvnmt.")
        examples = self._examples(sentences, images)
        with self.engine.seeded(), self.engine.setting(latent_scale=scale):
            blank = _blank(sentences)
            draws = [self._search(examples, blank, 1, beam, length_penalty) for _ in range(count)]
        return [[found[0] for found in sentence] for sentence in zip(*draws, strict=True)]

    def score(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Sequence[Image] | None = None,
        *,
        samples: int = 0,
    ) -> list[Score]:
        """log p of each translation: at the prior's mean, or importance-sampled over z."""
        if samples < 0:
            raise InputError(f"samples must be 0 or more, not {samples}.")
        examples = self._pairs(sentences, translations, images, for_posterior=samples > 0)
        if samples:
            with self.engine.seeded():
                totals = self.engine.marginal_log_probs(examples, samples)
        else:
            totals = self.engine.log_probs(examples)
        return list(map(Score, totals, map(len, examples.targets or ())))

    def attention(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Sequence[Image] | None = None,
    ) -> list[Attention]:
        """Where the model looks as it reads each translation."""
        model = self.engine.only_model("Attention")
        sides = model.encoder.dictionary, model.decoder.dictionary

        def maps(batch: Batch) -> Iterator[Attention]:
            inputs = batch["net_input"]
            memory = model.encoder(inputs["src_tokens"], images=inputs.get("images"))
            _, attention = model.network.decode(inputs["prev_output_tokens"], memory)
            refuse_nan(attention)
            rows = model.masked(inputs["src_tokens"]).tolist(), batch["target"].tolist()
            for *pair, weights, padding in zip(*rows, attention, memory.padding, strict=True):
                source, target = (
                    [words[token] for token in tokens if token != words.pad()]
                    for words, tokens in zip(sides, pair, strict=True)
                )
                weights = weights[: len(target), padding[0] == 0]
                image = ["<image>"] * (weights.size(1) - len(source))
                yield Attention(image + source, target, weights.cpu().numpy())

        return self.engine.each(self._pairs(sentences, translations, images), maps)

    def embed(self, sentences: Sequence[str], images: Sequence[Image] | None = None) -> Embeddings:
        sizes = self.engine.only_model("Embedding").network.sizes

        def vectors(batch: Batch) -> Iterator[Tensor]:
            source, prior, _ = self.engine.beliefs(batch)
            latent = [] if prior is None else [prior.mean, prior.log_variance]
            refuse_nan(joined := torch.cat([source.mean, *latent], 1))
            return iter(joined.cpu())

        rows = self.engine.each(self._examples(sentences, images), vectors)
        widths = [2 * sizes.encoder_hidden, sizes.latent, sizes.latent]
        table = torch.stack(rows) if rows else torch.zeros(0, sum(widths))
        return Embeddings(*(part.contiguous().numpy() for part in table.split(widths, 1)))

    def _examples(
        self, sentences: Sequence[str], images: Sequence[Image] | None, for_posterior: bool = False
    ) -> Examples:
        images = [None] * len(sentences) if images is None else images
        _check_count(sentences, images, "images")
        sources = self._source.encode(sentences, self._tokenized)
        needed = for_posterior or any(model.translates_with_images for model in self.engine.models)
        return Examples(sources, self._images(images, needed, _blank(sentences)))

    def _pairs(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Sequence[Image] | None,
        for_posterior: bool = False,
    ) -> Examples:
        _check_count(sentences, translations, "translations")
        given = self._examples(sentences, images, for_posterior)
        return replace(given, targets=self._target.encode(translations, self._tokenized))

    def _search(
        self,
        examples: Examples,
        blank: NDArray[np.bool_],
        count: int,
        beam: int,
        length_penalty: float,
    ) -> list[list[Translation]]:
        if min(count, beam) < 1 or max(count, beam) > MAX_BEAM:
            raise InputError(f"A beam or an n-best list holds from 1 to {MAX_BEAM:,} translations.")
        lists = [n[:count] for n in self.engine.search(examples, max(beam, count), length_penalty)]
        tokens = (hypothesis["tokens"] for nbest in lists for hypothesis in nbest)
        texts = iter(self._target.decode(tokens, self._tokenized))
        found = [[Translation(next(texts), float(h["score"])) for h in nbest] for nbest in lists]
        return [[Translation("", 0)] if b else n for b, n in zip(blank, found, strict=True)]


def _blank(sentences: Sequence[str]) -> NDArray[np.bool_]:
    return np.array([not sentence.strip() for sentence in sentences], bool)


def _check_count(sentences: Sequence[str], others: Sequence[object], name: str) -> None:
    if isinstance(sentences, str) or isinstance(others, str | os.PathLike):
        raise InputError(f"Pass the sentences and their {name} as lists.")
    if not all(isinstance(sentence, str) for sentence in sentences):
        raise InputError("Every sentence must be a str.")
    if len(sentences) != len(others):
        raise InputError(f"There are {len(sentences):,} sentences but {len(others):,} {name}.")
