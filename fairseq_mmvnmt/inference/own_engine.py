"""Runs this plugin's models, with its own search and scorer."""

import copy
from functools import cached_property

import torch
from torch import Tensor

from fairseq_mmvnmt.generation.beam_search import SearchOptions, beam_search
from fairseq_mmvnmt.generation.ensemble import Ensemble
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.pruned_search import PrunedSearch, margins_for, suits_pruning
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch
from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.modules.kernels import in_half_precision
from fairseq_mmvnmt.portable.batches import distinct_inputs
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.model import Conditions, Model


class OwnEngine(Engine):
    scoring_tokens = 8000

    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        self._models = bundle.models
        super().__init__([m.network for m in self._models], bundle.source, bundle.target, device)

    @property
    def models(self) -> list[Model]:
        return self._models

    def image_needs(self, conditions: Conditions, with_posterior: bool = False) -> list[ImageNeeds]:
        return [n for model in self.models if (n := model.image_needs(conditions, with_posterior))]

    def check_images_apply(self) -> None:
        """A text model leaves them unread, so that one command serves all that are compared."""

    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        model = self.only_model("A sentence vector")
        encoded = model.encode_text(source)
        return encoded.mean if mean else model.backbone.final_state(encoded)

    def embedded(self, batch: Batch, conditions: Conditions) -> Tensor:
        source, prior, *_ = self.models[0].encode(batch.source, batch.images, conditions)
        latent = [] if prior is None else [prior.mean, prior.log_variance]
        return torch.cat([source.mean, *latent], 1)

    def embedding_widths(self) -> list[int]:
        model = self.models[0]
        return [model.backbone.widths.states, *[model.latent_width or 0] * 2]

    def _search(
        self, batch: Batch, conditions: Conditions, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        return beam_search(self._ensemble, _read(self.models, batch, conditions), options)

    def _search_for_best(
        self, batch: Batch, conditions: Conditions, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        if self.device.type != "cpu" or not suits_pruning(options, batch.source.size(1)):
            return self._search(batch, conditions, options)
        models, search = self._with_short_cuts
        with torch.inference_mode():
            memories = _read(models, batch, conditions)
        margins = margins_for(options.beam, memories[0].real.sum(1))
        return [[best] for best in search(memories, options, margins)]

    def _score(self, batch: Batch, conditions: Conditions) -> Tensor:
        if batch.z is None:
            source, images, which = distinct_inputs(batch.source, batch.images)
        else:
            source, images = batch.source, batch.images
            which = torch.arange(source.size(0), device=self.device)
        memories = [model.read(source, images, conditions, batch.z) for model in self.models]
        return score_translations(self._ensemble, memories, which, batch.target)

    def _descriptions(self) -> list[object]:
        return [model.description for model in self.models]

    @cached_property
    def _with_short_cuts(self) -> tuple[list[Model], PrunedSearch]:
        models = list(map(copy.copy, self.models))
        for model in models:
            model.network = in_half_precision(model.network)
        return models, PrunedSearch([model.backbone for model in models])

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble([model.backbone for model in self.models])


def _read(models: list[Model], batch: Batch, conditions: Conditions) -> list[Memory]:
    return [model.read(batch.source, batch.images, conditions, batch.z) for model in models]
