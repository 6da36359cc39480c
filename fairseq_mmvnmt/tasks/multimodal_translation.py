"""fairseq's translation task, plus one image vector for each sentence."""

import logging
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.data.folder import SUBWORDS
from fairseq_mmvnmt.data.folder_codecs import folder_codecs
from fairseq_mmvnmt.data.masking import NO_MASK, self_contained
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.models.saved_config import disarm_model
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES
from fairseq_mmvnmt.portable.model import Conditions, check_finite
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig, check_options
from fairseq_mmvnmt.tasks.dataset import MultimodalDataset
from fairseq_mmvnmt.tasks.dictionary import PieceDictionary
from fairseq_mmvnmt.tasks.generators import faster_equivalent
from fairseq_mmvnmt.tasks.image_gap import image_gap_log, reduce_image_gap
from fairseq_mmvnmt.tasks.interactive import LineImages
from fairseq_mmvnmt.tasks.new_model import build_for_training
from fairseq_mmvnmt.tasks.ordinary_models import as_given_to, asks_for_images, build_ordinary
from fairseq_mmvnmt.tasks.precision import autocast
from fairseq_mmvnmt.tasks.reversed_pairs import reversed_pairs
from fairseq_mmvnmt.tasks.serving import Demand, Serving
from fairseq_mmvnmt.tasks.validation import ValidationScores
from fairseq_mmvnmt.text.nbest.entries import is_in_pieces

logger = logging.getLogger(__name__)


@register_task("multimodal_translation", dataclass=MultimodalTranslationConfig)
class MultimodalTranslationTask(TranslationTask):
    cfg: MultimodalTranslationConfig

    def __init__(self, cfg: MultimodalTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        if cfg.both_directions and src_dict.symbols != tgt_dict.symbols:
            raise InputError("--both-directions needs one dictionary for both languages.")
        self._folders = [Path(folder) for folder in utils.split_paths(cfg.data)]
        self.conditions = Conditions(
            cfg.image_mode and str(cfg.image_mode),
            cfg.source_mask and self_contained(cfg.source_mask),
            seed=cfg.seed,
        )
        features = Path(cfg.image_features) if cfg.image_features else None
        self.image_source = ImageSource(features, data=self._folders[0])
        self.epoch = 1
        self._serving = Serving(cfg)
        self._validation = ValidationScores(self) if cfg.eval_bleu else None

    @classmethod
    def setup_task(cls, cfg: MultimodalTranslationConfig, **kwargs: Any) -> Any:
        check_options(cfg)
        return super().setup_task(cfg, **kwargs)

    @classmethod
    def load_dictionary(cls, filename: str) -> PieceDictionary:
        if not Path(filename).is_file():
            raise InputError(f"{filename} does not exist. Check the data folder, -s and -t.")
        return PieceDictionary.load(filename)

    @cached_property
    def image_width(self) -> int:
        """For the `build_model` of an ordinary fairseq model that takes images."""
        return self.image_source.feature_kind().width

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        if from_checkpoint:
            disarm_model(cfg)
        elif self.cfg.num_shards > 1:
            raise InputError(
                "--num-shards divides what is translated, and training has no use for it."
            )
        build = partial(super().build_model, cfg, from_checkpoint)
        if getattr(cfg, "_name", None) in ARCHITECTURES:
            model = build() if from_checkpoint else build_for_training(cfg, self, build)
            mask = model.portable.source_mask_spec(self.conditions)
            if mask != NO_MASK and not self.cfg.source_mask:
                logger.warning(f"hiding source words as in training: {mask[:80]}")
        else:
            model = build_ordinary(cfg, self, from_checkpoint, build)
        self._serving.demands.append(Demand(model, in_training=not from_checkpoint))
        return model

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        if self.cfg.image_list:
            raise InputError("--image-list is for fairseq-interactive; a split has its own list.")
        folder = self._folders[
            (epoch - 1) % len(self._folders) if split == self.cfg.train_subset else 0
        ]
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{folder} has no split named {split!r}.") from None
        together = self.cfg.score_reference and self.cfg.generator == "fast"
        self.datasets[split] = MultimodalDataset(self.datasets[split], split, folder, together)
        self.datasets[split].keeps_batches = split == self.cfg.train_subset
        self._serving.serve(self.datasets[split], self.image_source)

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if dataset in self.datasets.values():
            self._serving.serve(dataset, self.image_source)
            # fairseq-generate does not pass its shards on.
            kwargs["num_shards"] = kwargs.get("num_shards", 1) * self.cfg.num_shards
            kwargs["shard_id"] = kwargs.get("shard_id", 0) * self.cfg.num_shards + self.cfg.shard_id
            # fairseq-fixed orders by the epoch at which the process starts, so a resumed run would
            # get other batches. They must follow each epoch, if that is asked for, or none.
            seed = kwargs.get("seed", self.cfg.seed)
            if anew := kwargs.get("update_epoch_batch_itr") or seed != self.cfg.seed:
                kwargs["disable_iterator_cache"] = True
            dataset.order_seed = seed + (kwargs.get("epoch", 1) if anew else 1)
        if not torch.cuda.is_available() and kwargs.get("num_workers") == 1:
            # fairseq's default. A worker would stall torch's threads, which have every core,
            # for longer than a batch takes to collate.
            kwargs.update(num_workers=0, data_buffer_size=0)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def filter_indices_by_size(
        self,
        indices: Any,
        dataset: Any,
        max_positions: Any = None,
        ignore_invalid_inputs: bool = False,
    ) -> Any:
        if isinstance(dataset, MultimodalDataset) and not ignore_invalid_inputs:
            _, too_long = dataset.filter_indices_by_size(indices, max_positions)
            dataset.refuse_long_lines(too_long, "--max-source-positions or --max-target-positions")
        return super().filter_indices_by_size(
            indices, dataset, max_positions, ignore_invalid_inputs
        )

    def begin_epoch(self, epoch: int, model: Any) -> None:
        self.epoch = epoch

    def train_step(
        self,
        sample: dict[str, Any],
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Any, ...]:
        if 0 < self.cfg.max_update <= update_num:  # fairseq looks only after another update
            logger.info(f"training is already finished, at --max-update {self.cfg.max_update}")
            raise SystemExit(0)
        model.train()
        model.set_num_updates(update_num)
        if update_num < self.cfg.both_directions and update_num % 2:
            sample = reversed_pairs(sample)
        amp = torch.autocast("cuda", enabled=isinstance(optimizer, AMPOptimizer))
        with amp, autocast(self.cfg.autocast, model):
            sample = as_given_to(model, sample, self.cfg.seed, update_num + 1)
            loss, sample_size, log = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, log

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        if not isinstance(optimizer, AMPOptimizer):
            return super().optimizer_step(optimizer, model, update_num)
        # fairseq unscales torch's optimiser and then steps its own wrapper, which the scaler
        # takes for another optimiser, and so unscales again.
        optimizer.scaler.step(optimizer.optimizer)
        return optimizer.scaler.update()

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> tuple[Any, ...]:
        loss, size, log = super().valid_step(
            as_given_to(model, sample, self.cfg.seed), model, criterion
        )
        log |= image_gap_log(sample, model, self)
        return loss, size, log | self._validation.meteor_log if self._validation else log

    def _inference_with_bleu(self, generator: Any, sample: dict[str, Any], model: Any) -> Any:
        """In float32, as fairseq-generate searches by default."""
        assert self._validation is not None
        found = super().inference_step(generator, [model], sample)
        return self._validation.bleu((nbest[0]["tokens"] for nbest in found), sample["target"])

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        reduce_image_gap(logging_outputs)
        if self._validation:
            self._validation.reduce_metrics(logging_outputs)

    def build_generator(self, models: list[Any], args: Any, *more: Any, **kwargs: Any) -> Any:
        for model in models:
            model.eval()
            check_finite(list(model.parameters()), "A checkpoint")
        kinds = {(isinstance(model, TranslationModel), asks_for_images(model)) for model in models}
        if len(kinds) > 1 and self._serving.required:
            raise InputError(
                "fairseq's own models cannot share an ensemble with one that has images."
            )
        stock = super().build_generator(models, args, *more, **kwargs)
        return faster_equivalent(stock, models, args) if self.cfg.generator == "fast" else stock

    def inference_step(
        self, generator: Any, models: list[Any], sample: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        if self._line_images:
            self._line_images.put_back(sample["net_input"])
        with autocast(self.cfg.autocast, models[0]):
            sample = as_given_to(models[0], sample, self.cfg.seed)
            return super().inference_step(generator, models, sample, *args, **kwargs)

    def get_interactive_tokens_and_lengths(self, lines: list[str], encode_fn: Any) -> Any:
        """Splits into the folder's subwords a line that the user and `--bpe` have left whole."""
        lines = [encode_fn(line.removeprefix("\ufeff")) for line in lines]
        tokens, _ = super().get_interactive_tokens_and_lengths(lines, str)
        for number, line in enumerate(lines):
            if (self._folders[0] / SUBWORDS).exists() and not is_in_pieces(line):
                tokens[number] = torch.tensor(self.codecs[0].encode([line])[0])
        return tokens, list(map(len, tokens))

    def build_dataset_for_inference(self, *args: Any, **kwargs: Any) -> Any:
        pairs = super().build_dataset_for_inference(*args, **kwargs)
        return self._line_images.attach(pairs) if self._line_images else pairs

    @cached_property
    def codecs(self) -> tuple[Codec, Codec]:
        return folder_codecs(self._folders[0], self.cfg.source_lang, self.cfg.target_lang)

    @cached_property
    def _line_images(self) -> LineImages | None:
        needs = self._serving.required
        return (
            LineImages(self.cfg, self.image_source, needs)
            if self.cfg.image_list and needs
            else None
        )
