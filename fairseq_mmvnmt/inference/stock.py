"""A checkpoint of an ordinary fairseq model, such as an `lstm`, as a scorer and an encoder."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.engine import SCORING_TOKENS, unpadded
from fairseq_mmvnmt.inference.examples import Batch, Examples
from fairseq_mmvnmt.models.saved_config import read_as_fairseq
from fairseq_mmvnmt.modules.kernels import default_device
from fairseq_mmvnmt.portable.batches import moved_right
from fairseq_mmvnmt.portable.checkpoints import Checkpoint
from fairseq_mmvnmt.portable.loading import checkpoint_codecs
from fairseq_mmvnmt.portable.model import Conditions, check_finite
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask
from fairseq_mmvnmt.tasks.ordinary_models import as_given_to, ordinary_needs
from fairseq_mmvnmt.text.subwords import MAX_TOKENS
from fairseq_mmvnmt.text.vocabulary import PAD


class StockModel:
    members = 1

    def __init__(self, checkpoint: Checkpoint, data: Path | None, conditions: Conditions) -> None:
        self.source, self.target = checkpoint_codecs(checkpoint, data)
        self.device = torch.device(default_device())
        cfg = MultimodalTranslationConfig(
            data=str(data),
            source_lang=self.source.language,
            target_lang=self.target.language,
            image_mode=conditions.image_mode,
            seed=conditions.seed,
            num_shards=1,
            shard_id=0,
        )
        self._seed = conditions.seed
        task = MultimodalTranslationTask.setup_task(cfg)
        state = read_as_fairseq(checkpoint.path)
        check_finite(list(state["model"].values()), checkpoint.path)
        self._model = task.build_model(state["cfg"].model, from_checkpoint=True)
        try:
            self._model.load_state_dict(state["model"], model_cfg=state["cfg"].model)
        except RuntimeError:
            raise InputError(
                f"{checkpoint.path} does not fit the dictionaries in {data}."
            ) from None
        self._model.to(self.device).eval()
        self.max_source_tokens = min(MAX_TOKENS, self._model.encoder.max_positions())

    def image_needs(self) -> list[ImageNeeds]:
        return [needs] if (needs := ordinary_needs(self._model)) else []

    def token_log_probs(self, examples: Examples) -> list[Tensor]:
        def score(batch: Batch) -> list[Tensor]:
            order = _longest_first(batch.source)
            source, target = batch.source[order], batch.target[order]
            inputs: dict[str, Any] = {"src_tokens": source, "src_lengths": source.ne(PAD).sum(1)}
            if batch.images and self.image_needs():
                inputs["images"] = {key: rows[order] for key, rows in batch.images.items()}
            inputs = as_given_to(self._model, {"net_input": inputs}, self._seed)["net_input"]
            output = self._model(**inputs, prev_output_tokens=moved_right(target))
            log_probs = self._model.get_normalized_probs(output, True, {"target": target})
            refuse_nan(scores := log_probs.gather(2, target.unsqueeze(2))[:, :, 0])
            return unpadded(scores[order.argsort()], batch.target)

        return examples.map_batches(score, self.device, SCORING_TOKENS // 4)

    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        order = _longest_first(source)
        real = source[order].ne(PAD)
        lengths = real.sum(1)
        output = self._model.encoder(source[order], src_lengths=lengths)
        if isinstance(output, dict):  # a transformer keeps the padding where it was
            states, last = output["encoder_out"][0], output["encoder_out"][0][-1]
        else:  # an lstm moves it to the right, and fills it with the number of <pad>
            states, last, real = output[0], output[1][-1], real.flip(1)
        pooled = (states * real.t().unsqueeze(2)).sum(0) / lengths.unsqueeze(1) if mean else last
        return pooled[order.argsort()]


def _longest_first(source: Tensor) -> Tensor:
    """The order that fairseq's models expect."""
    return source.ne(PAD).sum(1).argsort(descending=True, stable=True)
