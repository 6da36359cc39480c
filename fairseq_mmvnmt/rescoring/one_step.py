"""Search and rescoring in one call, for an exported folder that holds its weights."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import sha256
from fairseq_mmvnmt.images.sentences import SentenceImages, ServedImages
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.inference import translator as searching
from fairseq_mmvnmt.inference.latent import checked_z
from fairseq_mmvnmt.inference.lines import Search, Translation, encode_lines
from fairseq_mmvnmt.portable.exported import rescoring_of
from fairseq_mmvnmt.portable.loading import Location, local_path
from fairseq_mmvnmt.rescoring.cache import Cache
from fairseq_mmvnmt.rescoring.features.image_text import ImageText
from fairseq_mmvnmt.rescoring.input_images import InputImages, content_hash
from fairseq_mmvnmt.rescoring.rescorer import Rescorer
from fairseq_mmvnmt.rescoring.weights import Weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommandImages:
    """Those of `mmvnmt translate`."""

    source: ImageSource
    repeated: Sequence[str]  # with --image repeated, every line comes once under each of these
    text: Path | None
    lines: int | None  # None for input that is translated as it arrives
    mode: str | None

    def of_lines(self, first: int, count: int) -> tuple[InputImages, int]:
        """With the place among them of the line `first`."""
        if self.lines is not None and self.source.names_images and not self.source.image:
            return self._listed, first
        names = [*self.repeated] or [self.source.image or ""]
        return InputImages.of_names(self.source, names * count, self.mode), 0

    @cached_property
    def _listed(self) -> InputImages:
        return InputImages.of_options(self.source, self.text, self.mode, self.lines)


@dataclass(frozen=True)
class Rescoring:
    rescorer: Rescorer
    sha256: str  # of the weights file, which has those of its models

    @staticmethod
    def held_by(locations: Sequence[Location]) -> "Rescoring | None":
        files = [rescoring_of(path) for path in map(local_path, locations) if path.is_dir()]
        if not any(files):
            return None
        if len(locations) > 1 or not files[0]:
            logger.warning(
                "a member's rescoring was not tuned for this ensemble, so it is left out"
            )
            return None
        # Scoring a search's own candidates again is quick, and nothing would ask for them twice.
        rescorer = Rescorer(Weights.load(files[0]).in_use(), Cache(True), caches_models=False)
        if len(rescorer.weights.lists) != 1:
            raise InputError(f"{files[0]} is not for one list. Export the model again.")
        return Rescoring(rescorer, sha256(files[0]))

    @property
    def reads_photographs(self) -> bool:
        return any(isinstance(one, ImageText) for one in self.rescorer.weights.features)

    def identity(self, images: CommandImages) -> object:
        """Changes with anything of its own that would change a command's output."""
        if not self.reads_photographs:
            return self.sha256
        photographs = images.of_lines(0, 1)[0].photographs()
        return self.sha256, [one and content_hash(one) for one in photographs]

    def search(
        self,
        translator: searching.Translator,
        lines: Sequence[str],
        served: ServedImages | None,
        search: Search,
        images: InputImages,
        first: int = 0,
    ) -> list[list[Translation]]:
        """`first` is the place of the first of the `lines` among the `images`."""
        if search.count < 1:
            raise InputError("An n-best list must hold at least one translation.")
        (tuned,), target = self.rescorer.weights.lists, translator.engine.target
        as_tuned = replace(search, count=tuned.size)
        encoded = encode_lines(lines, translator.engine)
        found = replace(translator, tokenized=True).search(encoded, served, as_tuned)

        def in_form(one: Translation, as_stored: bool) -> str:
            return one.text if as_stored else target.untokenized([one.text])[0]

        stored = bool(tuned.form.tokenized)
        by_text = [{in_form(one, stored): one for one in reversed(own)} for own in found]
        lists = [[(in_form(one, stored), one.score) for one in own] for own in found]
        ranked = self.rescorer.rank_numbered(range(first, first + len(lines)), lines, lists, images)
        return [
            [
                Translation(in_form(own[text], translator.tokenized), score, own[text].doubts)
                for text, score in best[: search.count]
            ]
            for own, best in zip(by_text, ranked, strict=True)
        ]


@dataclass(frozen=True)
class Translator(searching.Translator):
    """`translate` and `nbest` rescore the model's candidates, if its folder holds weights."""

    rescoring: Rescoring | None = None

    @staticmethod
    def load(
        path: Location | Sequence[Location],
        data: Location | None = None,
        *,
        rescore: bool = True,
        **options: Any,
    ) -> "Translator":
        """Load an exported model, or a checkpoint with its `data` folder. Several are an ensemble.

        The `options` are those of `mmvnmt translate`: see `inference.translator.Translator.load`.
        """
        plain = searching.Translator.load(path, data, **options)
        paths = [path] if isinstance(path, str | os.PathLike) else path
        return Translator(**vars(plain), rescoring=Rescoring.held_by(paths) if rescore else None)

    def nbest(
        self,
        sentences: Sequence[str],
        images: searching.Images = None,
        count: int = 12,
        *,
        beam: int = 12,
        length_penalty: float = 1,
        z: ArrayLike | None = None,
    ) -> list[list[Translation]]:
        if self.rescoring is None or isinstance(images, SentenceImages):
            return super().nbest(
                sentences, images, count, beam=beam, length_penalty=length_penalty, z=z
            )
        images = [None] * len(sentences) if images is None else images
        searching.check_count(sentences, images, "images")
        blind = self.rescoring.reads_photographs and not self.engine.image_needs(self.conditions)
        served = self.served(sentences, None if blind else images)
        search = Search(count, beam, length_penalty, z=checked_z(z, len(sentences), self.engine))
        shown = InputImages.of_objects(self.image_source, images, self.conditions.image_mode)
        return self.rescoring.search(self, sentences, served, search, shown)
