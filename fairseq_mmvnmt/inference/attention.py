"""Where a model looks as it reads a translation."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.report.attention import Attention
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.portable.batches import moved_right
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.text.casing import VISIBLE_MARKS
from fairseq_mmvnmt.text.vocabulary import PAD


def attention_maps(
    engine: Engine, examples: Examples, conditions: Conditions, member: int | None
) -> list[Attention]:
    if member not in (None, *range(len(engine.models))):
        raise InputError(f"member must be from 0 to {len(engine.models) - 1}, not {member!r}.")
    model = engine.only_model("Attention") if member is None else engine.models[member]

    def maps(batch: Batch) -> Iterator[Attention]:
        memory = model.read(batch.source, batch.images, conditions)
        _, attention = model.network.decode(moved_right(batch.target), memory)
        refuse_nan(attention)
        rows = model.masked(batch.source, conditions).tolist(), batch.target.tolist()
        looks = _patch_attention(model, batch, conditions)
        for *pair, weights, real, patches in zip(*rows, attention, memory.real, looks, strict=True):
            source, target = (
                [
                    vocabulary.symbols[token].translate(VISIBLE_MARKS)
                    for token in tokens
                    if token != PAD
                ]
                for vocabulary, tokens in zip((model.source, model.target), pair, strict=True)
            )
            weights = weights[: len(target), real]
            image = ["<image>"] * (weights.size(1) - len(source))
            yield Attention(image + source, target, weights.cpu().numpy(), patches)

    return examples.map_batches(maps, engine.device)


def _patch_attention(
    model: Model, batch: Batch, conditions: Conditions
) -> list[NDArray[np.float32] | None]:
    """(source, patches) for each sentence, or None where it looks at none."""
    use = None
    if model.network.image is not None and model.network.image.reads_patches:
        use = model.encode(batch.source, batch.images, conditions).image_use
    if use is None or use.attention is None:
        return [None] * len(batch.source)
    rows = zip(use.attention.float().cpu(), use.shown.cpu(), strict=True)
    return [weights[shown].numpy() if shown.any() else None for weights, shown in rows]
