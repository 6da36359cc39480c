"""Sahashi et al.'s feature, from the encoders of two translation models."""

from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from fairseq_mmvnmt.rescoring.feature import Chunk, Context, Feature
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.mapping import Mapping


class MappedCosine(Feature):
    name = "cosine"
    reads_images = False

    def __init__(self, file: HashedFile) -> None:
        self.file, self.mapping = file, Mapping.load(file.path)

    def score(self, chunk: Chunk) -> ArrayLike:
        from fairseq_mmvnmt.rescoring.cosines import mapped_cosines

        source, target = self._encoders
        vectors = source.of_text(chunk.sources), target.of_text(chunk.candidates)
        return mapped_cosines(self.mapping, *vectors)

    def identity(self, context: Context) -> object:
        if not context.caches_models:
            return None
        return self.file.sha256, self.mapping.forward.identity, self.mapping.backward.identity

    def stored(self, home: Path) -> dict[str, Any]:
        return {"mapping": self.file.stored(home)}

    @classmethod
    def restored(cls, stored: Any, owner: Path) -> Feature:
        return cls(HashedFile.checked(stored["mapping"], owner))

    @cached_property
    def _encoders(self) -> Any:
        from fairseq_mmvnmt.rescoring.cosines import encoders_of

        return encoders_of(self.mapping)
