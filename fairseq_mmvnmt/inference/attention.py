"""Where a model looks as it reads a translation."""

from collections.abc import Iterator

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.report.attention import Attention
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.portable.batches import moved_right
from fairseq_mmvnmt.portable.model import Conditions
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
        for *pair, weights, real in zip(*rows, attention, memory.real, strict=True):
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
            yield Attention(image + source, target, weights.cpu().numpy())

    return examples.map_batches(maps, engine.device)
