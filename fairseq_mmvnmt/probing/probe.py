"""Does this model use the image? Compares real images with three substitutes."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import Measured, mean_nll, text_metrics
from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT, paired_p_value
from fairseq_mmvnmt.images.needs import IMAGE_MODES
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.inference.image_effect import WordEffect, word_effects
from fairseq_mmvnmt.modules.objective import ACTIVE_NATS
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.probing.hidden_words import sought_words
from fairseq_mmvnmt.probing.recovery import (
    Recovery,
    recovery,
)
from fairseq_mmvnmt.probing.sentences import ProbeSentences, reference_texts
from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer

logger = logging.getLogger(__name__)

MIN_IMAGES = 12  # with n images, no p-value can be below 2 / 2**n


@dataclass(frozen=True)
class LatentUse:
    kl: float  # nats a sentence
    active_dimensions: int
    dimensions: int


@dataclass(frozen=True)
class Change:
    sentence: int  # its number in the split, from 0
    source: str  # as the model saw it
    reference: str
    real: str
    shuffled: str
    gain: float  # the reference's log p with the real image, less that with the shuffled one
    effects: list[WordEffect]  # of the real image, on the words of `real`


@dataclass(frozen=True)
class Probe:
    split: str
    sentences: int
    with_image: int
    source_mask: str
    scores: dict[str, dict[str, float]]  # for each image mode, each metric
    p_values: dict[str, dict[str, float]]  # the same, against real images
    changed: dict[str, int]  # translations that differ from those with real images
    recovery: Recovery | None  # None if no word is hidden
    latent: list[LatentUse]  # for each member that has a latent variable
    gates: list[float]  # for each member that has a gate, its mean under real images
    most_changed: list[Change]
    signatures: dict[str, str]
    verdict: str  # "used", "weak" or "ignored"


def probe(
    engine: Engine,
    conditions: Conditions,
    given: ProbeSentences,
    beam: int,
    top: int,
    listed: Collection[str] | None = None,
) -> Probe:
    """`listed` has the target words that count as hidden, in place of an alignment."""
    numbers = given.images.present.nonzero()[0].tolist()
    images, seed = given.images.select(numbers), conditions.seed
    if len(set(images.rows)) < MIN_IMAGES:
        raise InputError(f"{given.name} has too few images to tell; the probe needs {MIN_IMAGES}.")
    sources, targets = ([side[i] for i in numbers] for side in (given.sources, given.targets))
    engine.check_mask_matches(sources, conditions, given.name)
    references = reference_texts(engine, targets)
    sought = sought_words(engine, conditions, given, numbers, listed)
    metrics = text_metrics([references], bleu_tokenizer(references))

    def in_mode(
        mode: str, rows: Sequence[int] = range(len(numbers))
    ) -> tuple[Examples, Conditions]:
        shown = replace(conditions, image_mode=mode)
        served = images.select(rows).served_to(engine.image_needs(shown, with_posterior=True), seed)
        return Examples([sources[i] for i in rows], served, [targets[i] for i in rows]), shown

    best, texts, log_probs = {}, {}, {}
    measured: dict[str, dict[str, Measured]] = {}
    for mode in IMAGE_MODES:
        logger.info(f"translating {len(numbers):,} sentences with image mode {mode}")
        examples, shown = in_mode(mode)
        found = engine.search(replace(examples, targets=None), shown, beam)
        best[mode] = [nbest[0].tokens.tolist() for nbest in found]
        texts[mode] = engine.target.decode(best[mode], as_stored=True)
        log_probs[mode] = engine.log_probs(examples, shown)
        measured[mode] = {name: metric(texts[mode]) for name, metric in metrics.items()}
        measured[mode]["NLL"] = mean_nll(log_probs[mode], list(map(len, targets)))

    groups, first = images.rows, engine.models[0]
    scores = {mode: {name: m.score for name, m in row.items()} for mode, row in measured.items()}
    p_values = {
        mode: {n: paired_p_value(measured["real"][n], m, groups, seed) for n, m in row.items()}
        for mode, row in measured.items()
        if mode != "real"
    }
    differ = {
        mode: [i for i, text in enumerate(texts[mode]) if text != texts["real"][i]]
        for mode in p_values
    }
    gains = [a - b for a, b in zip(log_probs["real"], log_probs["shuffled"], strict=True)]

    def change(i: int) -> Change:
        seen = first.masked(torch.tensor([sources[i]]), conditions).tolist()
        examples, shown = in_mode("real", [i])
        (effects,) = word_effects(engine, replace(examples, targets=[best["real"][i]]), shown, True)
        (source,) = engine.source.decode(seen, as_stored=True)
        real, shuffled = texts["real"][i], texts["shuffled"][i]
        return Change(numbers[i], source, references[i], real, shuffled, gains[i], effects)

    most_changed = sorted(differ["shuffled"], key=lambda i: -abs(gains[i]))[:top]
    # Only its result says whether a way in has a gate, so one sentence is tried first.
    gated = [m for m in engine.models if _gate_totals(m, *in_mode("real", [0]), engine.device)]
    return Probe(
        split=given.name,
        sentences=len(given.sources),
        with_image=len(numbers),
        source_mask=first.source_mask_spec(conditions),
        scores=scores,
        p_values=p_values,
        changed={mode: len(found) for mode, found in differ.items()},
        recovery=recovery(sought, texts, groups, seed),
        latent=[
            _latent_use(m, *in_mode("real"), engine.device) for m in engine.models if m.latent_width
        ],
        gates=[_mean_gate(_gate_totals(m, *in_mode("real"), engine.device)) for m in gated],
        most_changed=list(map(change, most_changed)),
        signatures={name: metric.signature for name, metric in metrics.items()},
        verdict=verdict(scores, p_values["shuffled"]),
    )


def verdict(scores: dict[str, dict[str, float]], p_values: dict[str, float]) -> str:
    """Only shuffled images count: noise and absence also upset a model that ignores content."""
    better = {
        name
        for name, p in p_values.items()
        if p < SIGNIFICANT and (scores["real"][name] > scores["shuffled"][name]) != (name == "NLL")
    }
    if "NLL" not in better:
        return "ignored"
    return "used" if len(better) > 1 else "weak"


def _gate_totals(
    model: Model, examples: Examples, conditions: Conditions, device: torch.device
) -> list[Tensor]:
    """`ImageUse.gate_totals` of each sentence, or none if the model has no gate."""

    def totals(batch: Batch) -> Tensor | list[None]:
        use = model.encode(batch.source, batch.images, conditions).image_use
        found = use.gate_totals() if use else None
        return [None] * len(batch.source) if found is None else found

    return [row for row in examples.map_batches(totals, device) if row is not None]


def _mean_gate(totals: list[Tensor]) -> float:
    """Over all source tokens and dimensions."""
    gate, tokens = torch.stack(totals).sum(0)
    return float(gate / tokens)


def _latent_use(
    model: Model, examples: Examples, conditions: Conditions, device: torch.device
) -> LatentUse:
    def divergences(batch: Batch) -> Tensor:
        _, prior, posterior, _ = model.encode(batch.source, batch.images, conditions, batch.target)
        assert prior is not None and posterior is not None
        return posterior.kl_to(prior)

    kl = torch.stack(examples.map_batches(divergences, device)).mean(0)
    return LatentUse(float(kl.sum()), int((kl > ACTIVE_NATS).sum()), len(kl))
