"""The latent meaning z: reading it from a model, and taking it from a user."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import Ensemble, refuse_nan
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.modules.kernels import without_autocast
from fairseq_mmvnmt.portable.model import Conditions


@dataclass(frozen=True)
class Embeddings:
    source: NDArray[np.float32]  # (sentences, width): the mean of the encoder's states
    z_mean: NDArray[np.float32]  # (sentences, latent) of the prior; no columns without a z
    z_log_variance: NDArray[np.float32]


def embeddings(engine: Engine, examples: Examples, conditions: Conditions) -> Embeddings:
    engine.check_single("Embedding")

    def vectors(batch: Batch) -> Iterator[Tensor]:
        refuse_nan(joined := engine.embedded(batch, conditions))
        return iter(joined.float().cpu())

    rows, widths = examples.map_batches(vectors, engine.device), engine.embedding_widths()
    table = torch.stack(rows) if rows else torch.zeros(0, sum(widths))
    return Embeddings(*(part.contiguous().numpy() for part in table.split(widths, 1)))


def marginal_log_probs(
    engine: Engine, examples: Examples, conditions: Conditions, samples: int
) -> list[float]:
    """log p(y | x), estimated as log mean p(y | x, z) p(z) / q(z) over draws from q."""
    model = engine.only_model("Importance sampling")

    def score(batch: Batch) -> list[float]:
        source, prior, posterior, _ = model.encode(*batch[:2], conditions, batch.target)
        if prior is None or posterior is None:
            raise InputError("Importance sampling needs a model with a latent variable.")
        memory = model.network.memory_of(source)
        sentences = torch.arange(batch.target.size(0), device=engine.device)
        weights = []
        for _ in range(samples):
            z = posterior.sample()
            memories = [model.network.with_latent(memory, z)]
            given_z = score_translations(ensemble, memories, sentences, batch.target)
            weights.append(given_z.sum(1) + prior.log_density(z) - posterior.log_density(z))
        return (torch.stack(weights).logsumexp(0) - math.log(samples)).tolist()

    with without_autocast(engine.device), engine.seeded(conditions.seed):
        ensemble = Ensemble([model.backbone])
        return examples.map_batches(score, engine.device)


def checked_z(z: ArrayLike | None, sentences: int, engine: Engine) -> Tensor | None:
    """(sentences, latent)."""
    if z is None:
        return None
    if not (width := engine.only_model("Decoding from a given z").latent_width):
        raise InputError("Decoding from a given z needs a model with a latent variable.")
    rule = f"z must hold a vector of {width:,} finite numbers for each of {sentences:,} sentences"
    try:
        rows = [torch.as_tensor(row).detach().float().cpu() for row in z]  # type: ignore[union-attr]
        table = torch.stack(rows) if rows else torch.zeros(0, width)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{rule}, not {z!r:.60}.") from None
    if table.shape != (sentences, width):
        raise InputError(f"{rule}, but its shape is {tuple(table.shape)}.")
    if not table.isfinite().all():
        raise InputError(f"{rule}, but it holds NaN or infinity.")
    return table
