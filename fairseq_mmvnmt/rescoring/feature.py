"""What a feature is: a name, an identity for the cache, and a way to score a chunk."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import Image
from fairseq_mmvnmt.rescoring.cache import Cache
from fairseq_mmvnmt.rescoring.input_images import InputImages
from fairseq_mmvnmt.text.nbest.merging import Sentence

Columns = dict[str, np.ndarray]  # for each name that can have a weight, a value for each candidate


@dataclass(frozen=True)
class Context:
    """What is the same for all the chunks of one input."""

    images: InputImages
    cache: Cache
    source_name: object = None  # for messages; None if the sentences come from no file
    has_sources: bool = True
    caches_models: bool = True  # the plugin's own. A user's code may change under a checkpoint.


@dataclass(frozen=True)
class Chunk:
    """Some thousands of candidates. Each list has an entry for each of them."""

    numbers: list[int]  # of their sentences, from 0; a sentence's candidates are neighbours
    sources: list[str]
    candidates: list[str]
    context: Context

    @staticmethod
    def of(sentences: Sequence[Sentence], context: Context) -> "Chunk":
        return Chunk(
            [sentence.number for sentence in sentences for _ in sentence.texts],
            [sentence.source for sentence in sentences for _ in sentence.texts],
            [text for sentence in sentences for text in sentence.texts],
            context,
        )

    @property
    def photographs(self) -> list[Image]:
        """A path, None, or whatever was given from Python."""
        return list(map(self.context.images.photograph, self.numbers))

    def only(self, places: Sequence[int]) -> "Chunk":
        lists = {name: getattr(self, name) for name in ("numbers", "sources", "candidates")}
        chosen: Any = {name: [values[i] for i in places] for name, values in lists.items()}
        return replace(self, **chosen)


class Feature(ABC):
    name: ClassVar[str]
    parts: Sequence[str] = ()  # further values for each candidate, which are named NAME.PART
    reads_sources: ClassVar[bool] = True
    reads_images: bool = True

    def __init__(self, argument: str = "") -> None:
        self.argument = argument  # from --feature NAME=ARGUMENT

    @abstractmethod
    def score(self, chunk: Chunk) -> ArrayLike:
        """A number for each candidate or, with `parts`, a row that has theirs after it."""

    def identity(self, context: Context) -> object:
        """All that decides a score, beside its source, candidate and image. None caches nothing.

        With an identity, a chunk holds only the candidates that the cache lacks.
        """
        return None

    def stored(self, home: Path) -> dict[str, Any]:
        """What a weights file in the folder `home` needs to make this feature again."""
        return {"argument": self.argument}

    @classmethod
    def restored(cls, stored: Any, owner: Path) -> "Feature":
        return cls(str(stored["argument"]))

    def is_like(self, other: "Feature") -> bool:
        """Whether `other`, which a weights file has, was made from the same options."""
        return self.stored(Path()) == other.stored(Path())

    def columns(self, chunk: Chunk) -> Columns:
        context, names = chunk.context, [self.name, *(f"{self.name}.{p}" for p in self.parts)]
        if self.reads_sources and not context.has_sources:
            raise InputError(f"{self.name} needs --source, the text that the lists translate.")

        def checked_scores(asked: Chunk) -> np.ndarray:
            values, count = np.asarray(self.score(asked), float), len(asked.candidates)
            values = values[:, None] if values.ndim == 1 else values
            if values.shape != (count, len(names)):
                raise InputError(
                    f"The feature {self.name} must give {len(names)} value(s) for each of "
                    f"{count:,} candidates, not an array of shape {values.shape}."
                )
            if len(faults := np.flatnonzero(~np.isfinite(values).all(1))):
                raise InputError(
                    f"The feature {self.name} gives NaN or infinity for sentence "
                    f"{asked.numbers[faults[0]]}: {asked.candidates[faults[0]][:60]!r}."
                )
            return values

        if (identity := self.identity(context)) is None:
            return dict(zip(names, checked_scores(chunk).T, strict=True))
        seen = {n: self.reads_images and context.images.fingerprint(n) for n in set(chunk.numbers)}
        asker = repr((names, identity, getattr(self, "argument", "")))
        questions = [
            (asker, self.reads_sources and source, seen[number], text)
            for number, source, text in zip(
                chunk.numbers, chunk.sources, chunk.candidates, strict=True
            )
        ]
        values = context.cache.lookup(questions, lambda new: checked_scores(chunk.only(new)))
        return dict(zip(names, values.astype(float).T, strict=True))
