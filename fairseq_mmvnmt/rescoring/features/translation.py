"""What translation models and language models say of each candidate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.rescoring.feature import Chunk, Context, Feature
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.text.no_source import NO_SOURCE_LINE


class ModelScore(Feature):
    """The log-probability of one text, given another, and with `parts` its mean for each token."""

    parts: Sequence[str] = ("mean",)
    scores_source: ClassVar[bool] = False

    def __init__(
        self, models: Sequence[HashedFile] | Pretrained, languages: Sequence[str] = ()
    ) -> None:
        """Several `models` are an ensemble. A pretrained one may need the lists' `languages`."""
        self.models, self.languages = models, list(languages)
        self.reads_images = self.reads_sources and not isinstance(models, Pretrained)

    @classmethod
    def named(
        cls, locations: Sequence[str], data: Path | None, languages: Sequence[str] = ()
    ) -> "ModelScore":
        if not any(map(Pretrained.is_meant_by, locations)):
            return cls([HashedFile.of_model(location, data) for location in locations])
        if len(locations) > 1:
            raise InputError("A Hugging Face model cannot be part of an ensemble.")
        return cls(Pretrained.named(locations[0]), languages)

    def score(self, chunk: Chunk) -> ArrayLike:
        if not self.reads_sources:
            chunk = replace(chunk, sources=[NO_SOURCE_LINE] * len(chunk.sources))
        totals, tokens = np.array(self._scorer.log_probs(chunk, self.scores_source)).T
        return np.column_stack([totals, totals / tokens]) if self.parts else totals

    def identity(self, context: Context) -> object:
        if isinstance(self.models, Pretrained):
            return self.models.identity, self.languages
        return [model.identity for model in self.models] if context.caches_models else None

    def stored(self, home: Path) -> dict[str, Any]:
        if isinstance(self.models, Pretrained):
            return {"pretrained": self.models.stored(home), "languages": self.languages}
        return {"members": [model.stored(home) for model in self.models]}

    @classmethod
    def restored(cls, stored: Any, owner: Path) -> Feature:
        if "pretrained" in stored:
            languages = list(map(str, stored["languages"]))
            return cls(Pretrained.checked(stored["pretrained"], owner), languages)
        first, *others = (HashedFile.checked(member, owner) for member in stored["members"])
        return cls([first, *others])

    @cached_property
    def _scorer(self) -> Any:
        if isinstance(self.models, Pretrained):
            from fairseq_mmvnmt.rescoring.pretrained import text_models

            if not self.reads_sources:
                return text_models.CausalModel(self.models)
            languages = self.languages[::-1] if self.scores_source else self.languages
            return text_models.TranslationModel(self.models, languages)
        from fairseq_mmvnmt.rescoring.own_models import OwnModels

        return OwnModels(self.models, self.name, self.reads_sources)


def data_folder_of(features: Sequence[Feature]) -> Path | None:
    """That of the first of the plugin's own models, whose store may have the images."""
    scores = (one.models for one in features if isinstance(one, ModelScore) and one.reads_images)
    return next((models[0].data for models in scores if not isinstance(models, Pretrained)), None)


class Forward(ModelScore):
    """log p(candidate | source, image)."""

    name = "forward"


class Backward(ModelScore):
    """log p(source | candidate). Every candidate has the same source, and so as many tokens."""

    name = "backward"
    parts = ()
    scores_source = True


class LanguageModel(ModelScore):
    """log p(candidate)."""

    name = "language_model"
    reads_sources = False
