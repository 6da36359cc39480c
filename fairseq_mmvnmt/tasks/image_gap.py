"""Validation's `image_gap`: how much worse the references score under shuffled images."""

import math
from typing import Any

import torch
from fairseq.logging import metrics

from fairseq_mmvnmt.portable.batches import image_batch
from fairseq_mmvnmt.tasks.ordinary_models import as_given_to
from fairseq_mmvnmt.tasks.serving import Demand

_NATS, _TOKENS = "_image_gap_nats", "_image_gap_tokens"


@torch.no_grad()
def image_gap_log(sample: dict[str, Any], model: Any, task: Any) -> dict[str, float]:
    """Sums over the sentences that have an image. Every rank gives the same keys.

    The whole split is shuffled once, so the figure does not depend on batches or ranks.
    """
    nothing = {_NATS: 0.0, _TOKENS: 0.0}
    if (
        needs := Demand(model, in_training=False).needs(with_posterior=False)
    ) is None or needs.mode != "real":
        return nothing
    dataset, present = task.dataset(sample["split"]), sample["net_input"]["images"]["present"]
    # A rank with no batch left repeats its first, which may be from an earlier shard of train.
    stale = sample["id"].max() >= len(dataset)
    if stale or not present.any() or (shuffled := dataset.shuffled_images) is None:
        return nothing
    inputs, target = _rows(sample["net_input"], present), sample["target"][present]
    real = target.ne(task.target_dictionary.pad())

    def log_prob(images: Any) -> float:
        shown = as_given_to(model, {"net_input": inputs | {"images": images}}, task.cfg.seed)[
            "net_input"
        ]
        scores = model.get_normalized_probs(model(**shown), log_probs=True)
        return float(
            scores.gather(2, target.unsqueeze(2)).squeeze(2)[real].sum(dtype=torch.float64)
        )

    others = image_batch(shuffled.select(sample["id"][present].tolist()), target.device)
    return {_NATS: log_prob(inputs["images"]) - log_prob(others), _TOKENS: float(real.sum())}


def reduce_image_gap(logs: list[dict[str, Any]]) -> None:
    """In bits a token, as the loss is."""
    nats, tokens = (float(sum(log.get(key, 0) for log in logs)) for key in (_NATS, _TOKENS))
    if tokens:
        metrics.log_scalar("image_gap", nats / tokens / math.log(2), tokens, round=4)


def _rows(batch: dict[str, Any], kept: torch.Tensor) -> dict[str, Any]:
    return {
        name: _rows(value, kept) if isinstance(value, dict) else value[kept]
        for name, value in batch.items()
    }
