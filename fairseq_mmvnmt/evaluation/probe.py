"""Does this model use the image? Compares real images with three substitutes."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from fairseq_mmvnmt.criterions.elbo import ACTIVE_NATS
from fairseq_mmvnmt.data.folder import FolderRecord
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import Measured, mean_nll, text_metrics
from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT, paired_p_value
from fairseq_mmvnmt.images.sentences import OR_DO_WITHOUT, NoImagesError
from fairseq_mmvnmt.images.tables import NO_IMAGE
from fairseq_mmvnmt.inference.engine import Batch, Engine, Examples
from fairseq_mmvnmt.modules.image import IMAGE_MODES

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


@dataclass(frozen=True)
class Probe:
    split: str
    sentences: int
    with_image: int
    source_mask: str
    scores: dict[str, dict[str, float]]  # for each image mode, each metric
    p_values: dict[str, dict[str, float]]  # the same, against real images
    changed: dict[str, int]  # translations that differ from those with real images
    latent: list[LatentUse]  # for each member that has a latent variable
    most_changed: list[Change]
    signatures: dict[str, str]
    verdict: str  # "used", "weak" or "ignored"


def probe(engine: Engine, split: str, beam: int, top: int) -> Probe:
    examples, numbers, sentences = _sentences_with_images(engine, split)
    assert examples.targets is not None and examples.images is not None
    source_codec, target_codec = engine.codecs
    references = target_codec.decode(examples.targets, as_stored=True, references=True)
    record = FolderRecord.read(Path(engine.task.cfg.data))
    metrics = text_metrics([references], "none" if record is None or record.tokenized else "13a")

    texts, log_probs = {}, {}
    measured: dict[str, dict[str, Measured]] = {}
    for mode in IMAGE_MODES:
        logger.info(f"translating {len(numbers):,} sentences with image mode {mode}")
        with engine.setting(image_mode=mode):
            best = [
                nbest[0]["tokens"] for nbest in engine.search(replace(examples, targets=None), beam)
            ]
            log_probs[mode] = engine.log_probs(examples)
        texts[mode] = target_codec.decode(best, as_stored=True)
        measured[mode] = {name: metric(texts[mode]) for name, metric in metrics.items()}
        measured[mode]["NLL"] = mean_nll(log_probs[mode], list(map(len, examples.targets)))

    groups, seed = examples.images.rows, engine.task.cfg.seed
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
    most_changed = [
        Change(
            numbers[i],
            source_codec.decode(engine.models[0].masked(examples.sources[i][None]), True)[0],
            references[i],
            texts["real"][i],
            texts["shuffled"][i],
            gains[i],
        )
        for i in sorted(differ["shuffled"], key=lambda i: -abs(gains[i]))[:top]
    ]
    return Probe(
        split=split,
        sentences=sentences,
        with_image=len(numbers),
        source_mask=engine.models[0].source_mask_spec,
        scores=scores,
        p_values=p_values,
        changed={mode: len(found) for mode, found in differ.items()},
        latent=_latent_use(engine, examples),
        most_changed=most_changed,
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


def _sentences_with_images(engine: Engine, split: str) -> tuple[Examples, list[int], int]:
    """Those examples, their numbers in the split, and the size of the split."""
    task = engine.task
    with engine.setting(image_mode="none"):
        task.load_dataset(split)
    pairs = task.dataset(split).dataset
    if pairs.tgt is None:
        raise InputError(f"The probe needs references, and {split} has none.")
    seeing = [model for model in engine.models if model.network.image is not None]
    try:
        images = task.load_images(Path(task.cfg.data), split, pairs, seeing)
    except NoImagesError as error:
        raise InputError(error.args[0].removesuffix(OR_DO_WITHOUT)) from None
    numbers = (images.rows != NO_IMAGE).nonzero()[0].tolist()
    if len(set(images.rows[numbers])) < MIN_IMAGES:
        raise InputError(f"{split} has too few images to tell; the probe needs {MIN_IMAGES}.")
    examples = Examples(
        [pairs.src[i] for i in numbers],
        replace(images, rows=images.rows[numbers]),
        [pairs.tgt[i] for i in numbers],
    )
    return examples, numbers, len(pairs)


def _latent_use(engine: Engine, examples: Examples) -> list[LatentUse]:
    uses = []
    for member, model in enumerate(engine.models):

        def divergences(batch: Batch, member: int = member) -> Tensor:
            _, prior, posterior = engine.beliefs(batch, member)
            assert prior is not None and posterior is not None
            return posterior.kl_to(prior)

        if model.network.latent is not None:
            with engine.setting(image_mode="real"):
                kl = torch.stack(engine.each(examples, divergences)).mean(0)
            uses.append(LatentUse(float(kl.sum()), int((kl > ACTIVE_NATS).sum()), len(kl)))
    return uses
