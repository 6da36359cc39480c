"""Our search and scorer behind the interface that fairseq's commands call."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from fairseq import search
from fairseq.sequence_generator import SequenceGenerator
from fairseq.sequence_scorer import SequenceScorer
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.beam_search import SearchOptions, beam_search
from fairseq_mmvnmt.generation.ensemble import Ensemble
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.modules.kernels import working_precision
from fairseq_mmvnmt.portable.batches import distinct_inputs
from fairseq_mmvnmt.text.vocabulary import EOS, PAD

logger = logging.getLogger(__name__)

Output = list[list[dict[str, Any]]]


def faster_equivalent(stock: Any, models: Sequence[Any], args: Any) -> Any:
    """Ours, with the settings of fairseq's generator `stock`; or `stock`, if only it will do."""
    if all(isinstance(model, TranslationModel) for model in models):
        if type(stock) is SequenceScorer and not stock.compute_alignment:
            return FastScorer()
        if (
            type(stock) is SequenceGenerator
            and type(stock.search) is search.BeamSearch
            and stock.repeat_ngram_blocker is None
            and stock.lm_model is None
            and getattr(args, "replace_unk", None) is None
            and 2 * stock.beam_size < stock.vocab_size
        ):
            return FastGenerator(stock)
    logger.info("using fairseq's generator, as the fast one lacks one of these options or models")
    return stock


class _Ensembles:
    """Lays the weights out once, unless training may change them between batches."""

    def __init__(self, temperature: float = 1) -> None:
        self._temperature = temperature
        self._kept: dict[object, Ensemble] = {}

    def of(self, models: Sequence[TranslationModel]) -> Ensemble:
        key = *models, working_precision(models[0])
        if key not in self._kept or not all(model.only_translates for model in models):
            backbones = [model.portable.backbone for model in models]
            self._kept = {key: Ensemble(backbones, self._temperature)}
        return self._kept[key]


class FastGenerator:
    eos = EOS

    def __init__(self, stock: SequenceGenerator) -> None:
        self._ensembles = _Ensembles(stock.temperature)
        self.max_len_a, self.max_len_b = stock.max_len_a, stock.max_len_b
        self.options = SearchOptions(
            beam=stock.beam_size,
            min_length=stock.min_len,
            length_penalty=stock.len_penalty if stock.normalize_scores else 0,
            unk_penalty=stock.unk_penalty,
        )

    @torch.no_grad()
    def generate(
        self,
        models: Sequence[TranslationModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: None = None,
    ) -> Output:
        source, images = sample["net_input"]["src_tokens"], sample["net_input"].get("images")
        longest = int(self.max_len_a * source.size(1) + self.max_len_b)
        if longest < self.options.min_length:
            raise InputError(f"--min-len is above the greatest length allowed, {longest}.")
        memories = [model.portable.read(source, images, model.conditions) for model in models]
        options = replace(self.options, max_length=longest)
        found = beam_search(self._ensembles.of(models), memories, options, prefix_tokens)
        return [[_for_fairseq(hypothesis) for hypothesis in nbest] for nbest in found]


class FastScorer:
    eos = EOS

    def __init__(self) -> None:
        self._ensembles = _Ensembles()

    @torch.no_grad()
    def generate(
        self, models: Sequence[TranslationModel], sample: dict[str, Any], **_: Any
    ) -> Output:
        source, images = sample["net_input"]["src_tokens"], sample["net_input"].get("images")
        target = sample["target"]
        if target is None:
            raise InputError("--score-reference needs a split that has references.")
        source, images, which = distinct_inputs(source, images)
        memories = [model.portable.read(source, images, model.conditions) for model in models]
        scores = score_translations(self._ensembles.of(models), memories, which, target)
        real = target != PAD
        lengths = real.sum(1)
        sizes = lengths.tolist()
        scored = map(
            Hypothesis,
            target[real].split(sizes),
            (scores.sum(1) / lengths).unbind(),
            scores[real].split(sizes),
        )
        return [[_for_fairseq(hypothesis)] for hypothesis in scored]


def _for_fairseq(hypothesis: Hypothesis) -> dict[str, Any]:
    return {**hypothesis._asdict(), "attention": None, "alignment": None}
