"""What translation models and mappings say of each candidate.

A model is loaded only when the cache lacks an answer, so these import torch late.
"""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.rescoring.cache import Cache, Values
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.mapping import Mapping
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.merging import Sentence

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.sentences import ServedImages
    from fairseq_mmvnmt.inference.engine import Engine
    from fairseq_mmvnmt.portable.model import Conditions

logger = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]  # for each feature, a value for each candidate of a chunk


def _pairs(chunk: Sequence[Sentence]) -> list[tuple[int, str]]:
    return [(i, text) for i, sentence in enumerate(chunk) for text in sentence.texts]


@dataclass(frozen=True)
class SourceImages:
    """The images of the text that the lists translate."""

    source: ImageSource
    text: Path
    mode: str | None

    @cached_property
    def count(self) -> int:
        return sum(1 for _ in read_lines(self.source.listed or self.text))

    @cached_property
    def _fingerprints(self) -> list[str]:
        return self.source.fingerprints(self.count, self.text)

    def fingerprint(self, sentence: int) -> object:
        """All that decides what this sentence is shown."""
        if not self.source.names_images:
            return self.mode
        if sentence >= self.count:
            raise InputError(f"The lists have more sentences than the {self.count:,} images.")
        others = self._all_of_them if self.mode in ("shuffled", "noise") else None
        return self.mode, self._fingerprints[sentence], others and (others, sentence)

    @cached_property
    def _all_of_them(self) -> str:
        return hashlib.sha1(repr(self._fingerprints).encode()).hexdigest()


class ModelScore:
    """log p(candidate | source, image) or, `backward`, log p(source | candidate)."""

    def __init__(
        self, members: Sequence[HashedFile], backward: bool, images: SourceImages, cache: Cache
    ) -> None:
        self._members, self._backward, self._images, self._cache = members, backward, images, cache
        self._name = "backward" if backward else "forward"
        self._identity = self._name, *(member.identity() for member in members)

    def __call__(self, chunk: Sequence[Sentence]) -> Columns:
        pairs = _pairs(chunk)
        seen = [self._images.fingerprint(sentence.number) for sentence in chunk]
        answers = self._cache.lookup(
            [(self._identity, chunk[i].source, seen[i], text) for i, text in pairs],
            lambda new: self._score(chunk, [pairs[place] for place in new]),
        )
        totals, tokens = np.array(answers).T
        if self._backward:  # every candidate has the same source, and so as many tokens
            return {self._name: totals}
        return {self._name: totals, f"{self._name}.mean": totals / tokens}

    def _score(self, chunk: Sequence[Sentence], pairs: list[tuple[int, str]]) -> list[Values]:
        import torch

        from fairseq_mmvnmt.inference.examples import Examples

        reads, writes = self._models[0].source, self._models[0].target
        for_sources, for_candidates = (writes, reads) if self._backward else (reads, writes)
        texts, numbers = [text for _, text in pairs], [chunk[i].number for i, _ in pairs]
        for_sources.style.check_case([sentence.source for sentence in chunk], "the sources")
        for_candidates.style.check_case(texts, "the candidates")
        with as_lines_of(self._images.text, [sentence.number for sentence in chunk]):
            encoded = for_sources.encode([sentence.source for sentence in chunk])
        with as_lines_of(f"a candidate for {self._images.text}", numbers):
            candidates = for_candidates.encode(texts)
        sources = [encoded[i] for i, _ in pairs]
        given, scored = (candidates, sources) if self._backward else (sources, candidates)
        examples = Examples(given, self._served and self._served.select(numbers), scored)

        # An ensemble's probability of a token is the mean of its members'.
        members = sum(model.members for model in self._models)
        shares = [
            torch.cat(model.token_log_probs(examples, self._conditions))
            + math.log(model.members / members)
            for model in self._models
        ]
        by_token = torch.stack(shares).logsumexp(0).split(list(map(len, scored)))
        return [(float(scores.sum()), len(scores)) for scores in by_token]

    @cached_property
    def _models(self) -> list["Engine"]:
        from fairseq_mmvnmt.inference.loading import load_engine
        from fairseq_mmvnmt.portable.loading import check_same_text

        models = [load_engine([member.path], member.data) for member in self._members]
        check_same_text(models, [member.path for member in self._members])
        return models

    @property
    def _conditions(self) -> "Conditions":
        from fairseq_mmvnmt.portable.model import Conditions

        return Conditions(self._images.mode)

    @cached_property
    def _served(self) -> "ServedImages | None":
        images, needs = (
            self._images,
            [n for model in self._models for n in model.image_needs(self._conditions)],
        )
        if not needs:
            return None
        if not images.source.names_images:
            raise InputError(
                f"The {self._name} model needs each sentence's image. Pass --images LIST, with an "
                "empty line where there is none."
            )
        found = images.source.of_input(images.count, images.text, needs)
        logger.info(f"{found.present.sum():,} of {images.count:,} sentences have an image")
        return found.served_to(needs, seed=1)


class MappedCosine:
    def __init__(self, path: Path, digest: str, cache: Cache) -> None:
        self._mapping, self._cache = Mapping.load(path), cache
        encoders = self._mapping.forward, self._mapping.backward
        self._identity = digest[:16], *(encoder.identity() for encoder in encoders)

    def __call__(self, chunk: Sequence[Sentence]) -> Columns:
        questions = [(self._identity, chunk[i].source, text) for i, text in _pairs(chunk)]

        def answer(new: list[int]) -> list[Values]:
            from fairseq_mmvnmt.rescoring import cosines

            source, target = self._encoders
            sources = source.of_text([sentence.source for sentence in chunk])
            candidates = cosines.candidate_vectors(target, chunk)
            found = cosines.mapped_cosines(self._mapping, sources, candidates, chunk)
            return [(value, 0) for value in np.concatenate(found)[new].tolist()]

        return {"cosine": np.array(self._cache.lookup(questions, answer))[:, 0]}

    @cached_property
    def _encoders(self) -> Any:
        from fairseq_mmvnmt.rescoring.cosines import encoders_of

        return encoders_of(self._mapping)
