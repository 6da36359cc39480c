"""How well a candidate's own words fit the photograph, by an image-text model."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import Image
from fairseq_mmvnmt.rescoring.cache import Cache
from fairseq_mmvnmt.rescoring.contrast import Contrast, unit_rows
from fairseq_mmvnmt.rescoring.differences import (
    Replacement,
    main_words,
    replacements,
    word_before,
    words_in,
)
from fairseq_mmvnmt.rescoring.feature import Chunk, Feature
from fairseq_mmvnmt.rescoring.input_images import content_hash
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained

DEFAULT = "google/siglip2-base-patch16-224"
# A longer list has each stretch stand as its main word, which halves the texts to encode.
_MOST_CANDIDATES_FOR_PHRASES = 4
_PHOTOGRAPHS_AT_ONCE = 8  # and then cached, so that a stopped command loses little


class ImageText(Feature):
    """Each candidate against its sentence's first, by the words in which the two differ.

    `image` is how much nearer to the photograph its own are, as a cosine. Without one, it is 0.
    """

    name = "image"

    def __init__(self, model: Pretrained, contrast: Contrast | None = None) -> None:
        self.model, self.contrast = model, contrast
        self._photographs: dict[str, np.ndarray] = {}  # by their hashes

    @classmethod
    def named(cls, name: str) -> "ImageText":
        return cls(Pretrained.named(DEFAULT if name == "default" else name))

    @property
    def reads_sources(self) -> bool:  # type: ignore[override]
        return self.contrast is not None

    @property
    def parts(self) -> Sequence[str]:  # type: ignore[override]
        return ["contrast"] if self.contrast else []

    def score(self, chunk: Chunk) -> ArrayLike:
        photographs = chunk.photographs
        phrases: dict[int, list[Replacement]] = {}  # by candidate
        words: dict[int, list[Replacement]] = {}
        for _, group in itertools.groupby(range(len(photographs)), chunk.numbers.__getitem__):
            first, *others = group
            for place in others if photographs[first] is not None else ():
                found = replacements(chunk.candidates[first], chunk.candidates[place])
                words[place] = list(filter(None, map(main_words, found)))
                few = len(others) < _MOST_CANDIDATES_FOR_PHRASES
                phrases[place] = found if few else words[place]
        cache, shown = chunk.context.cache, {chunk.numbers[i]: photographs[i] for i in phrases}
        seen = dict(zip(shown, self._of_photographs([*shown.values()], cache), strict=True))
        needed = [*phrases.values(), *(words.values() if self.contrast else ())]
        vectors = self._of_texts(
            (text for pairs in needed for pair in pairs for text in pair), cache
        )

        values = np.zeros((len(photographs), 1 + len(self.parts)))
        for place in phrases:
            photograph = seen[chunk.numbers[place]]
            if phrases[place]:
                values[place, 0] = (_changes(phrases[place], vectors) @ photograph).sum()
            if self.contrast and words[place]:
                if self.contrast.direction.shape != photograph.shape:
                    raise InputError(f"The weights' contrast is not of {self.model.location}.")
                changes = _changes(words[place], vectors)
                before = [word_before(new, chunk.candidates[place]) for _, new in words[place]]
                agreement = self.contrast.agreement(changes, before, photograph)
                values[place, 1] = agreement.sum().clip(-1, 1)
        if self.contrast:
            self._defer_to_sources(self.contrast, values[:, 1], chunk, seen)
        return values

    def _defer_to_sources(
        self, contrast: Contrast, values: np.ndarray, chunk: Chunk, seen: dict[int, np.ndarray]
    ) -> None:
        """Zeroes the `values` of a sentence that says otherwise than its photograph."""
        moved = np.flatnonzero(values).tolist()
        words = {chunk.numbers[place]: words_in(chunk.sources[place]) for place in moved}
        vectors = self._of_texts(itertools.chain(*words.values()), chunk.context.cache)
        overruled = {
            number
            for number, own in words.items()
            if own and contrast.is_overruled(seen[number], np.stack([vectors[w] for w in own]))
        }
        values[[place for place in moved if chunk.numbers[place] in overruled]] = 0

    def learn_contrast(
        self,
        sources: Sequence[str],
        correct: Sequence[str],
        wrong: Sequence[str],
        photos: Sequence[Image],
        cache: Cache,
    ) -> None:
        """From the lines of a contrastive set. There is none if they share no distinction."""
        lines = [
            (words, word_before(words[1], texts[1]), photo)
            for *texts, photo in zip(wrong, correct, photos, strict=True)
            for words in map(main_words, replacements(*texts))
            if words
        ]
        if lines and (source_words := [word for source in sources for word in words_in(source)]):
            pairs, before, shown = zip(*lines, strict=True)
            changes = _changes(pairs, self._of_texts(itertools.chain(*pairs), cache))
            found = Contrast.learnt(
                changes,
                np.stack(self._of_photographs(shown, cache)),
                np.stack([*self._of_texts(source_words, cache).values()]),
            )
            self.contrast = found and found.with_articles(changes, before)

    def is_like(self, other: Feature) -> bool:
        return isinstance(other, ImageText) and self.model.identity == other.model.identity

    def stored(self, home: Path) -> dict[str, Any]:
        contrast = self.contrast and self.contrast.stored()
        return {"pretrained": self.model.stored(home), "contrast": contrast}

    @classmethod
    def restored(cls, stored: Any, owner: Path) -> Feature:
        contrast = stored["contrast"] and Contrast.restored(stored["contrast"])
        return cls(Pretrained.checked(stored["pretrained"], owner), contrast)

    def _of_texts(self, given: Iterable[str], cache: Cache) -> dict[str, np.ndarray]:
        if not (texts := list(dict.fromkeys(given))):
            return {}
        vectors = cache.lookup(
            [(self.model.identity, "text", text) for text in texts],
            lambda new: self._network.of_texts([texts[place] for place in new]),
        )
        return dict(zip(texts, unit_rows(vectors), strict=True))

    def _of_photographs(self, photos: Sequence[Image], cache: Cache) -> list[np.ndarray]:
        hashes = list(map(content_hash, photos))
        pairs = zip(hashes, photos, strict=True)
        new = list({key: photo for key, photo in pairs if key not in self._photographs}.items())
        with tqdm(desc="photographs", total=len(new), unit="photo", delay=3) as bar:
            for start in range(0, len(new), _PHOTOGRAPHS_AT_ONCE):
                self._encode(some := new[start : start + _PHOTOGRAPHS_AT_ONCE], cache)
                bar.update(len(some))
        return [self._photographs[key] for key in hashes]

    def _encode(self, hashed: Sequence[tuple[str, Image]], cache: Cache) -> None:
        hashes, photos = zip(*hashed, strict=True)
        vectors = cache.lookup(
            [(self.model.identity, "photograph", key) for key in hashes],
            lambda new: self._network.of_photographs([photos[place] for place in new]),
        )
        self._photographs.update(zip(hashes, unit_rows(vectors), strict=True))

    @cached_property
    def _network(self) -> Any:
        from fairseq_mmvnmt.rescoring.pretrained.image_text_models import load_image_text_model

        return load_image_text_model(self.model)


def _changes(pairs: Sequence[Replacement], vectors: dict[str, np.ndarray]) -> np.ndarray:
    return np.stack([vectors[new] - vectors[old] for old, new in pairs])
