"""Scores and sentence vectors from any model: the plugin's own, or an ordinary fairseq one."""

from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Examples
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.checkpoints import read_checkpoint
from fairseq_mmvnmt.portable.exported import read_exported
from fairseq_mmvnmt.portable.loading import Location, bundle_of, local_path
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.text.subwords import MAX_TOKENS


class AnyModel(Protocol):
    source: Codec
    target: Codec
    device: torch.device
    members: int  # more than one in an exported ensemble
    max_source_tokens: int

    def image_needs(self) -> list[ImageNeeds]: ...

    def token_log_probs(self, examples: Examples) -> list[Tensor]: ...

    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        """The encoder's mean state, or the one that has read the whole sentence: (batch, width)."""
        ...


class _OwnModel:
    max_source_tokens = MAX_TOKENS

    def __init__(self, bundle: Bundle, conditions: Conditions) -> None:
        self._engine, self._conditions = Engine(bundle), conditions
        self.source, self.target, self.members = bundle.source, bundle.target, len(bundle.models)
        self.device = self._engine.device

    def image_needs(self) -> list[ImageNeeds]:
        return self._engine.image_needs(self._conditions)

    def token_log_probs(self, examples: Examples) -> list[Tensor]:
        return self._engine.token_log_probs(examples, self._conditions)

    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        model = self._engine.only_model("A sentence vector")
        encoded = model.encode_text(source)
        return encoded.mean if mean else model.backbone.final_state(encoded)


def load_any(location: Location, data: Path | None, conditions: Conditions) -> AnyModel:
    if (path := local_path(location)).is_dir():
        return _OwnModel(read_exported(path), conditions)
    if (checkpoint := read_checkpoint(path)).description:
        return _OwnModel(bundle_of(checkpoint, data), conditions)
    from fairseq_mmvnmt.inference.stock import StockModel  # which alone needs fairseq

    return StockModel(checkpoint, data, conditions)
