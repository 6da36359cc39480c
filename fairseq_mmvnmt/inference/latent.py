"""The latent meaning z: reading it from a model, and taking it from a user."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.portable.model import Conditions


@dataclass(frozen=True)
class Embeddings:
    source: NDArray[np.float32]  # (sentences, width): the mean of the encoder's states
    z_mean: NDArray[np.float32]  # (sentences, latent) of the prior; no columns for a cgru
    z_log_variance: NDArray[np.float32]


def embeddings(engine: Engine, examples: Examples, conditions: Conditions) -> Embeddings:
    model = engine.only_model("Embedding")

    def vectors(batch: Batch) -> Iterator[Tensor]:
        source, prior, _ = model.encode(batch.source, batch.images, conditions)
        latent = [] if prior is None else [prior.mean, prior.log_variance]
        refuse_nan(joined := torch.cat([source.mean, *latent], 1))
        return iter(joined.float().cpu())

    rows = examples.map_batches(vectors, engine.device)
    widths = [model.backbone.widths.states, *[model.latent_width or 0] * 2]
    table = torch.stack(rows) if rows else torch.zeros(0, sum(widths))
    return Embeddings(*(part.contiguous().numpy() for part in table.split(widths, 1)))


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
