"""Building an ordinary fairseq model from its checkpoint, and searching with fairseq's search."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from fairseq.sequence_generator import EnsembleModel, SequenceGenerator

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.beam_search import SearchOptions
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.models.saved_config import read_as_fairseq
from fairseq_mmvnmt.portable.checkpoints import Checkpoint, saved_options
from fairseq_mmvnmt.portable.loading import checkpoint_codecs
from fairseq_mmvnmt.portable.model import check_finite
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask


class StockModel(NamedTuple):
    network: Any
    options: dict[str, Any]  # as they were saved
    source: Codec  # which refuses a sentence that the model has too few positions for
    target: Codec


def load_stock_model(checkpoint: Checkpoint, data: Path | None) -> StockModel:
    """Ready to translate. The caller's random numbers stay as they were."""
    path, codecs = checkpoint.path, checkpoint_codecs(checkpoint, data)
    if not any(name.startswith("encoder.") for name in checkpoint.weights):
        raise InputError(f"{path} is not a translation model: it has no encoder.")
    cfg = MultimodalTranslationConfig(data=str(data), seed=1, num_shards=1, shard_id=0)
    cfg.source_lang, cfg.target_lang = (codec.language for codec in codecs)
    state = read_as_fairseq(path)
    check_finite(list(state["model"].values()), path)
    with torch.random.fork_rng([]):
        task = MultimodalTranslationTask.setup_task(cfg)
        network = task.build_model(state["cfg"].model, from_checkpoint=True)
    try:
        network.load_state_dict(state["model"], model_cfg=state["cfg"].model)
    except RuntimeError:
        raise InputError(f"{path} does not fit the dictionaries in {data}.") from None
    network.make_generation_fast_()
    source, target = (
        replace(codec, max_tokens=min(codec.max_tokens, int(positions)))
        for codec, positions in zip(codecs, network.max_positions(), strict=True)
    )
    return StockModel(network, saved_options(checkpoint.state, "model"), source, target)


def stock_search(
    networks: Sequence[Any], inputs: Sequence[dict[str, Any]], options: SearchOptions
) -> list[list[Hypothesis]]:
    """`inputs` are the keywords of each member's encoder."""
    generator = SequenceGenerator(
        _Ensemble(networks, inputs),
        networks[0].decoder.dictionary,
        beam_size=options.beam,
        max_len_b=options.max_length,
        len_penalty=options.length_penalty,
    )
    return [
        [Hypothesis(*(one[field] for field in Hypothesis._fields)) for one in nbest]
        for nbest in generator.generate(networks, {"net_input": inputs[0]})
    ]


class _Ensemble(EnsembleModel):
    """fairseq's gives all members one input, and its search takes NaN for a word ruled out."""

    def __init__(self, networks: Sequence[Any], inputs: Sequence[dict[str, Any]]) -> None:
        super().__init__(networks)
        self._inputs = inputs

    def forward_encoder(self, net_input: object) -> list[Any]:
        return [m.encoder(**given) for m, given in zip(self.models, self._inputs, strict=True)]

    def forward_decoder(self, *args: Any) -> tuple[Any, None]:
        log_probs, _ = super().forward_decoder(*args)
        refuse_nan(log_probs)
        return log_probs, None  # with no attention, the search keeps none
