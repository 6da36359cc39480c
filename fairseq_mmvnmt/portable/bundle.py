"""One model or an ensemble, with the preparation of text that its members share."""

from dataclasses import dataclass

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.portable.model import Model


@dataclass(frozen=True)
class Bundle:
    models: list[Model]
    source: Codec
    target: Codec

    @property
    def languages(self) -> str:
        return f"{self.source.language}-{self.target.language}"
