"""What translation models and mappings say of each candidate.

A model is loaded only when the cache lacks an answer, so these import torch late.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import rows_of_names
from fairseq_mmvnmt.rescoring.cache import Cache, Values
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.mapping import Mapping
from fairseq_mmvnmt.rescoring.weights import Models
from fairseq_mmvnmt.text.nbest.merging import Sentence

Columns = dict[str, np.ndarray]  # for each feature, a value for each candidate of a chunk


def _pairs(chunk: Sequence[Sentence]) -> list[tuple[int, str]]:
    return [(i, text) for i, sentence in enumerate(chunk) for text in sentence.texts]


def _needs_images(model: Any) -> bool:
    return getattr(model, "translates_with_images", False) and model.image_mode != "none"


def check_directions(models: Models) -> None:
    """A forward and a backward model must translate between the same languages, opposite ways."""
    if not (models.forward and models.backward):
        return
    from fairseq_mmvnmt.inference.loading import saved_languages
    from fairseq_mmvnmt.models.checkpoints import read_checkpoint

    members = models.forward[0], models.backward[0]
    there, back = (saved_languages(read_checkpoint(m.path)[0], m.data) for m in members)
    if there != back[::-1]:
        raise InputError(
            f"--forward translates {'-'.join(there)}, so --backward must translate "
            f"{'-'.join(there[::-1])}, not {'-'.join(back)}."
        )


class ModelScore:
    """log p(candidate | source, image) or, `backward`, log p(source | candidate)."""

    def __init__(
        self, members: Sequence[HashedFile], backward: bool, store: ImageStore | None, cache: Cache
    ) -> None:
        self._members, self._backward, self._store, self._cache = members, backward, store, cache
        self._name = "backward" if backward else "forward"
        self._identity = self._name, *(member.identity() for member in members)

    def __call__(self, chunk: Sequence[Sentence]) -> Columns:
        pairs, images, seen = _pairs(chunk), None, [""] * len(chunk)
        if self._store is not None:
            rows = rows_of_names([sentence.image for sentence in chunk], self._store.rows)
            images = SentenceImages([self._store], rows)
            seen = [hashlib.sha1(vector.tobytes()).hexdigest() for vector in images.read(rows)]
        answers = self._cache.lookup(
            [(self._identity, chunk[i].source, seen[i], text) for i, text in pairs],
            lambda new: self._score(chunk, [pairs[place] for place in new], images),
        )
        totals, tokens = np.array(answers).T
        if self._backward:  # every candidate has the same source, and so as many tokens
            return {self._name: totals}
        return {self._name: totals, f"{self._name}.mean": totals / tokens}

    def _score(
        self, chunk: Sequence[Sentence], pairs: list[tuple[int, str]], images: SentenceImages | None
    ) -> list[Values]:
        from fairseq_mmvnmt.inference.engine import Examples

        reads, writes = self._engine.codecs
        for_sources, for_candidates = (writes, reads) if self._backward else (reads, writes)
        owners = [i for i, _ in pairs]
        encoded = for_sources.encode([sentence.source for sentence in chunk], as_stored=True)
        sources = [encoded[i] for i in owners]
        candidates = for_candidates.encode([text for _, text in pairs], as_stored=True)
        given, scored = (candidates, sources) if self._backward else (sources, candidates)
        images = images and replace(images, rows=images.rows[owners])
        for model in self._engine.models:
            if images and _needs_images(model):
                model.check_missing_images(images.rows)
        totals = self._engine.log_probs(Examples(given, images, scored))
        return list(zip(totals, map(len, scored), strict=True))

    @cached_property
    def _engine(self) -> Any:
        from fairseq_mmvnmt.inference.engine import Engine
        from fairseq_mmvnmt.inference.loading import load_models

        engine = Engine(*load_models([m.path for m in self._members], self._members[0].data))
        for member, model in zip(self._members, engine.models, strict=True):
            if _needs_images(model):
                if self._store is None:
                    raise InputError(
                        f"{member.path} needs each sentence's image. Pass --images LIST, with an "
                        "empty line where there is none."
                    )
                model.check_features(self._store)
        return engine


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
