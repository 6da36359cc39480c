"""Runs ordinary fairseq models, such as an `lstm` or a `transformer`, with fairseq's search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.generation.beam_search import SearchOptions
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch
from fairseq_mmvnmt.portable.batches import images_in_mode, moved_right
from fairseq_mmvnmt.portable.checkpoints import Checkpoint
from fairseq_mmvnmt.portable.loading import check_same_text, needs_own_model
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.tasks.ordinary_models import asks_for_images
from fairseq_mmvnmt.tasks.stock_models import load_stock_model, stock_search
from fairseq_mmvnmt.text.vocabulary import EOS, PAD

Inputs = dict[str, Any]  # the keywords of a model's encoder


class StockEngine(Engine):
    scoring_tokens = 2000  # fairseq holds every word's probability at every position

    def __init__(
        self, checkpoints: Sequence[Checkpoint], data: Path | None, device: str | None = None
    ) -> None:
        self._path = checkpoints[0].path
        self._members = [load_stock_model(checkpoint, data) for checkpoint in checkpoints]
        check_same_text(self._members, [checkpoint.path for checkpoint in checkpoints])
        source = min((member.source for member in self._members), key=lambda c: c.max_tokens)
        target = min((member.target for member in self._members), key=lambda c: c.max_tokens)
        super().__init__([member.network for member in self._members], source, target, device)

    @property
    def models(self) -> list[Model]:
        raise needs_own_model(self._path)

    def image_needs(self, conditions: Conditions, with_posterior: bool = False) -> list[ImageNeeds]:
        needs = (_needs(network, conditions) for network in self._networks)
        return [one for one in needs if one and one.mode != "none"]

    def check_images_apply(self) -> None:
        if not any(map(asks_for_images, self._networks)):
            raise needs_own_model(self._path)

    def length_limit(self, source_tokens: int) -> int:
        return min(super().length_limit(source_tokens), self.target.max_tokens - 1)

    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        self.check_single("A sentence vector")
        return self._pooled(Batch(source, None, source[:, :0]), Conditions("none"), mean)

    def embedded(self, batch: Batch, conditions: Conditions) -> Tensor:
        return self._pooled(batch, conditions, mean=True)

    def embedding_widths(self) -> list[int]:
        empty = torch.tensor([[EOS]], device=self.device)
        return [self.pooled_states(empty, mean=True).size(1), 0, 0]

    def _search(
        self, batch: Batch, conditions: Conditions, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        order, inputs = self._inputs(batch, conditions)
        found = stock_search(self._networks, inputs, options)
        return [found[place] for place in order.argsort().tolist()]

    def _score(self, batch: Batch, conditions: Conditions) -> Tensor:
        order, inputs = self._inputs(batch, conditions)
        target = batch.target[order]

        def scores(network: Any, given: Inputs) -> Tensor:
            output = network(**given, prev_output_tokens=moved_right(target))
            log_probs = network.get_normalized_probs(output, True, {"target": target})
            return log_probs.gather(2, target.unsqueeze(2))[:, :, 0]

        refuse_nan(each := torch.stack(list(map(scores, self._networks, inputs))))
        return (each.logsumexp(0) - math.log(self.members))[order.argsort()]

    def _pooled(self, batch: Batch, conditions: Conditions, mean: bool) -> Tensor:
        order, (given,) = self._inputs(batch, conditions)
        output, real = self._members[0].network.encoder(**given), given["src_tokens"].ne(PAD)
        if isinstance(output, dict):  # a transformer keeps the padding where it was
            states, last = output["encoder_out"][0], output["encoder_out"][0][-1]
        else:  # an lstm moves it to the right, and fills it with the number of <pad>
            states, last, real = output[0], output[1][-1], real.flip(1)
        total = (states * real.t().unsqueeze(2)).sum(0)
        return (total / real.sum(1, keepdim=True) if mean else last)[order.argsort()]

    def _inputs(self, batch: Batch, conditions: Conditions) -> tuple[Tensor, list[Inputs]]:
        """The order that fairseq's models expect, longest first, and each member's input in it."""
        if conditions.source_mask not in (None, NO_MASK):
            raise needs_own_model(self._path)
        lengths, order = batch.source.ne(PAD).sum(1).sort(descending=True, stable=True)
        source = batch.source[order]
        images = batch.images and {key: rows[order] for key, rows in batch.images.items()}

        def given(network: Any) -> Inputs:
            inputs: Inputs = {"src_tokens": source, "src_lengths": lengths}
            if needs := _needs(network, conditions):
                shape, seed = needs.kind.shape, conditions.seed
                inputs["images"] = images_in_mode(needs.mode, images, source, shape, seed, 0)
            return inputs

        return order, list(map(given, self._networks))

    def _descriptions(self) -> list[object]:
        return [member.options for member in self._members]


def _needs(network: Any, conditions: Conditions) -> ImageNeeds | None:
    """Of a user's model that asks for images. Its mode may be "none"."""
    if not asks_for_images(network):
        return None
    trained = network.trained_images
    return replace(trained, mode=conditions.image_mode or trained.mode)
