"""The images of the sentences whose candidates are scored, in each form that a feature needs."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import sha256
from fairseq_mmvnmt.images.sentences import SentenceImages, ServedImages
from fairseq_mmvnmt.images.source import Image, ImageSource, Needs
from fairseq_mmvnmt.text.lines import read_lines

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputImages:
    """Nothing is read until a feature asks. Each list has an entry for each sentence."""

    find: Callable[[Needs], SentenceImages] | None  # None if no images were given
    photographs: Callable[[], Sequence[Image]]
    fingerprints: Callable[[], Sequence[str]]  # hashes of what `find` finds
    mode: str | None = None
    one_for_all: bool = False  # then the lists need only their first entries
    _served: dict[object, ServedImages | None] = field(default_factory=dict, init=False)

    @staticmethod
    def none() -> "InputImages":
        return InputImages(None, list, list)

    @staticmethod
    def of_options(
        source: ImageSource, text: Path | None, mode: str | None, count: int | None = None
    ) -> "InputImages":
        """For a command's input, which is the file `text` or has `count` sentences."""

        @cache
        def size() -> int:
            if count is not None:
                return count
            if not (lines := source.listed or text):
                return 1
            return sum(1 for _ in read_lines(lines))

        def find(needs: Needs) -> SentenceImages:
            found = source.of_input(size(), text, needs)
            logger.info(f"{found.present.sum():,} of {size():,} sentences have an image")
            return found

        @cache
        def photographs() -> Sequence[Image]:
            if (names := source.names(size(), text)) is None:
                raise InputError("--image-features has no photographs. Pass --images LIST too.")
            return source.photographs(names, source.listed or Path("--image"))

        fingerprints = cache(lambda: source.fingerprints(size(), text))
        found = find if source.names_images else None
        return InputImages(found, photographs, fingerprints, mode, bool(source.image))

    @staticmethod
    def of_names(source: ImageSource, names: Sequence[str], mode: str | None) -> "InputImages":
        """Each as given to `--image`, or empty."""
        photographs = source.photographs(names, origin := Path("--image"))
        find = partial(source.of_names, names, origin)
        return replace(InputImages.of_objects(source, photographs, mode), find=find)

    @staticmethod
    def of_objects(source: ImageSource, images: Sequence[Image], mode: str | None) -> "InputImages":
        given = list(map(_plain, images))
        return InputImages(
            lambda needs: source.of_objects(images, needs),
            lambda: given,
            cache(lambda: ["" if one is None else content_hash(one) for one in given]),
            mode,
        )

    def photograph(self, sentence: int) -> Image:
        if self.find is None:
            raise InputError(
                "The photographs are needed. Pass --images LIST, with an empty line where there "
                "is none, and --root."
            )
        return self._entry(self.photographs(), sentence)

    def fingerprint(self, sentence: int) -> object:
        """All that decides what a model is shown for this sentence."""
        if self.find is None:
            return self.mode
        own = self._entry(self.fingerprints(), sentence)
        others = self._all_of_them if self.mode in ("shuffled", "noise") else None
        return self.mode, own, others and (others, sentence)

    def served_to(self, needs: Needs, model: str) -> ServedImages | None:
        if needs and model not in self._served:
            if self.find is None:
                raise InputError(
                    f"The {model} model needs each sentence's image. Pass --images LIST, with an "
                    "empty line where there is none."
                )
            self._served[model] = self.find(needs).served_to(needs, seed=1)
        return self._served.get(model)

    def _entry(self, entries: Sequence[Any], sentence: int) -> Any:
        if self.one_for_all:
            return entries[0]
        if sentence >= len(entries):
            raise InputError(f"The lists have more sentences than the {len(entries):,} images.")
        return entries[sentence]

    @cached_property
    def _all_of_them(self) -> str:
        return hashlib.sha1(repr(self.fingerprints()).encode()).hexdigest()


def content_hash(image: Image) -> str:
    if isinstance(image, Path):
        if not image.is_file():
            raise InputError(f"There is no photograph at {image}.")
        return sha256(image)
    if isinstance(image, bytes):
        return hashlib.sha256(image).hexdigest()
    if hasattr(image, "getexif"):
        from fairseq_mmvnmt.images.photos import read_photo  # which needs an extra

        image = read_photo(image)
    array = np.asarray(image)
    return hashlib.sha256(f"{array.shape}{array.dtype}".encode() + array.tobytes()).hexdigest()


def _plain(image: Image) -> Image:
    if isinstance(image, str | os.PathLike):
        return Path(image)
    if image is None or isinstance(image, bytes | bytearray):
        return None if image is None else bytes(image)
    if hasattr(image, "getexif"):
        return image
    return np.asarray(image.detach().cpu() if hasattr(image, "detach") else image)
