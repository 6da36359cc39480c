"""The Python interface: ordinary sentences and photographs in, text and numbers out."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import overload

from numpy.typing import ArrayLike

from fairseq_mmvnmt.data.masking import self_contained
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.report.attention import Attention
from fairseq_mmvnmt.images.sentences import SentenceImages, ServedImages
from fairseq_mmvnmt.images.source import UNREAD, Image, ImageSource
from fairseq_mmvnmt.inference.attention import attention_maps
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Examples
from fairseq_mmvnmt.inference.image_effect import WordEffect, word_effects
from fairseq_mmvnmt.inference.latent import Embeddings, checked_z, embeddings, marginal_log_probs
from fairseq_mmvnmt.inference.lines import (
    Search,
    Sentence,
    Translation,
    encode_lines,
    translate_lines,
)
from fairseq_mmvnmt.inference.loading import load_engine
from fairseq_mmvnmt.portable.loading import Location
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.portable.user_code import import_user_dir

logger = logging.getLogger(__name__)

Images = Sequence[Image] | SentenceImages | None


@dataclass(frozen=True)
class Score:
    log_prob: float  # of the whole translation, in nats
    tokens: int  # subwords, with the end of sentence


@dataclass(frozen=True)
class Translator:
    """An image is a photograph (a path, bytes, a PIL image or pixels), a vector, or None."""

    engine: Engine
    image_source: ImageSource
    conditions: Conditions
    tokenized: bool = False  # whether translations stay in the training text's form
    exact: bool = False  # whether the search for one best translation takes no short cuts

    @staticmethod
    def load(
        path: Location | Sequence[Location],
        data: Location | None = None,
        *,
        device: str | None = None,
        tokenized: bool = False,
        exact: bool = False,
        image_features: Location | None = None,
        image_mode: str | None = None,
        extractor: str | None = None,
        extractor_weights: Location | None = None,
        source_mask: str | None = None,
        seed: int = 1,
        user_dir: Location | None = None,
    ) -> "Translator":
        """Load an exported model, or a checkpoint with its `data` folder. Several are an ensemble.

        A checkpoint may be a stock `lstm` or `transformer`.
        The keywords are the options of `mmvnmt translate`. With `image_features`, an image
        that is a `str` names a row of that store.
        """
        conditions = Conditions(image_mode, source_mask and self_contained(source_mask), seed=seed)
        folder, store, weights = (
            Path(p) if p else None for p in (data, image_features, extractor_weights)
        )
        if user_dir:
            import_user_dir(Path(user_dir))
        paths = [path] if isinstance(path, str | os.PathLike) else path
        engine = load_engine(paths, folder, device)
        source = ImageSource(
            store,
            data=folder,
            extractor=extractor,
            extractor_weights=weights,
            device=str(engine.device),
        )
        return Translator(engine, source, conditions, tokenized, exact)

    @overload
    def translate(  # type: ignore[overload-overlap]
        self, sentences: str, images: Image = None, *, beam: int = 12, z: ArrayLike | None = None
    ) -> str: ...

    @overload
    def translate(
        self,
        sentences: Sequence[str],
        images: Images = None,
        *,
        beam: int = 12,
        z: ArrayLike | None = None,
    ) -> list[str]: ...

    def translate(self, sentences, images=None, *, beam=12, z=None):  # type: ignore[no-untyped-def]
        """The best translation of one sentence, or of each of several.

        `z`, a vector for each sentence, takes the place of the mean that `embed` gives.
        """
        if isinstance(sentences, str):
            return self.translate([sentences], [images], beam=beam, z=None if z is None else [z])[0]
        best = [found[0] for found in self.nbest(sentences, images, 1, beam=beam, z=z)]
        for number, translation in enumerate(best, 1):
            if translation.doubts:
                logger.warning(f"sentence {number} is doubtful: {'; '.join(translation.doubts)}")
        return [translation.text for translation in best]

    def nbest(
        self,
        sentences: Sequence[str],
        images: Images = None,
        count: int = 12,
        *,
        beam: int = 12,
        length_penalty: float = 1,
        z: ArrayLike | None = None,
    ) -> list[list[Translation]]:
        """Each sentence's `count` best translations. An empty one has one, which is empty."""
        served, lines = self.served(sentences, images), encode_lines(sentences, self.engine)
        given = checked_z(z, len(sentences), self.engine)
        return self.search(lines, served, Search(count, beam, length_penalty, z=given))

    def sample(
        self,
        sentences: Sequence[str],
        images: Images = None,
        count: int = 5,
        *,
        scale: float = 1,
        beam: int = 12,
        length_penalty: float = 1,
    ) -> list[list[Translation]]:
        """The best translation for each of `count` draws of z, at `scale` times its deviation."""
        served, lines = self.served(sentences, images), encode_lines(sentences, self.engine)
        return self.search(lines, served, Search(count, beam, length_penalty), scale)

    def score(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Images = None,
        *,
        samples: int = 0,
        z: ArrayLike | None = None,
    ) -> list[Score]:
        """log p of each translation: at the prior's mean, at `z`, or importance-sampled over z."""
        if samples < 0:
            raise InputError(f"samples must be 0 or more, not {samples}.")
        if samples and z is not None:
            raise InputError("Pass z or samples, not both: samples draws its own z.")
        examples = self._pairs(sentences, translations, images, with_posterior=samples > 0)
        examples = replace(examples, z=checked_z(z, len(sentences), self.engine))
        if samples:
            totals = marginal_log_probs(self.engine, examples, self.conditions, samples)
        else:
            totals = self.engine.log_probs(examples, self.conditions)
        return list(map(Score, totals, map(len, examples.targets or ())))

    def attention(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Images = None,
        *,
        member: int | None = None,
    ) -> list[Attention]:
        """Where the model looks as it reads each translation. Of an ensemble, name a `member`."""
        examples = self._pairs(sentences, translations, images)
        return attention_maps(self.engine, examples, self.conditions, member)

    def image_effect(
        self, sentences: Sequence[str], translations: Sequence[str], images: Images
    ) -> list[list[WordEffect]]:
        """For each word of each translation, how much likelier its image makes it."""
        examples = self._pairs(sentences, translations, images)
        return word_effects(self.engine, examples, self.conditions, self.tokenized)

    def embed(self, sentences: Sequence[str], images: Images = None) -> Embeddings:
        served = self.served(sentences, images)
        examples = Examples(self.engine.source.encode(sentences), served)
        return embeddings(self.engine, examples, self.conditions)

    def served(
        self, sentences: Sequence[str], images: Images, with_posterior: bool = False
    ) -> ServedImages | None:
        """The sentences' images, checked against what the models need."""
        needs = self.engine.image_needs(self.conditions, with_posterior)
        if isinstance(images, SentenceImages):
            found = images
        else:
            images = [None] * len(sentences) if images is None else images
            check_count(sentences, images, "images")
            if not needs and any(image is not None for image in images):
                self.engine.check_images_apply()
                logger.warning(UNREAD)
            found = self.image_source.of_objects(images if needs else [], needs)
        blank = [place for place, sentence in enumerate(sentences) if not sentence.strip()]
        return found.served_to(needs, self.conditions.seed, blank)

    def search(
        self,
        lines: Sequence[Sequence[Sentence]],
        images: ServedImages | None,
        search: Search,
        latent_scale: float | None = None,
    ) -> list[list[Translation]]:
        """`nbest` or, with a `latent_scale`, `sample`, for input that has been made ready."""
        translate = partial(
            translate_lines, self.engine, lines, images, as_stored=self.tokenized, exact=self.exact
        )
        if latent_scale is None:
            return translate(self.conditions, search)
        if not any(model.latent_width for model in self.engine.models):
            raise InputError("Sampling z needs a model with a latent variable: vnmt or mmvnmt.")
        drawn = replace(self.conditions, latent_scale=latent_scale)
        with self.engine.seeded(drawn.seed):
            draws = [translate(drawn, replace(search, count=1)) for _ in range(search.count)]
        return [[found[0] for found in line] for line in zip(*draws, strict=True)]

    def _pairs(
        self,
        sentences: Sequence[str],
        translations: Sequence[str],
        images: Images,
        with_posterior: bool = False,
    ) -> Examples:
        check_count(sentences, translations, "translations")
        served = self.served(sentences, images, with_posterior)
        source, target = self.engine.source, self.engine.target
        target.style.check_case(translations, "the translations")
        return Examples(source.encode(sentences), served, target.encode(translations))


def check_count(sentences: Sequence[str], others: Sequence[object], name: str) -> None:
    if (
        isinstance(sentences, str)
        or isinstance(others, str | bytes | os.PathLike)
        or not hasattr(others, "__len__")
    ):
        raise InputError(f"Pass the sentences and their {name} as lists.")
    texts = [*sentences, *(others if name == "translations" else ())]
    if not all(isinstance(text, str) for text in texts):
        raise InputError("Every sentence must be a str.")
    if len(sentences) != len(others):
        raise InputError(f"There are {len(sentences):,} sentences but {len(others):,} {name}.")
