"""fairseq's translation task, plus one image vector for each sentence."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import ConcatDataset, LanguagePairDataset
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask

from fairseq_mmvnmt.data.dataset import MultimodalDataset
from fairseq_mmvnmt.data.dictionary import PieceDictionary, dictionary_hash
from fairseq_mmvnmt.data.folder import IMAGES, FolderRecord
from fairseq_mmvnmt.data.masking import NO_MASK, self_contained
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import (
    NoImagesError,
    SentenceImages,
    describe_features,
    load_sentence_images,
)
from fairseq_mmvnmt.images.tables import NO_IMAGE
from fairseq_mmvnmt.models.checkpoints import disarm_stock_config, read_checkpoint
from fairseq_mmvnmt.models.translation_model import (
    ARCHITECTURES,
    TranslationModel,
    check_saved_config,
)
from fairseq_mmvnmt.models.warm_start import warm_start
from fairseq_mmvnmt.modules.allocator import keep_freed_memory
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.generators import faster_equivalent
from fairseq_mmvnmt.tasks.precision import autocast
from fairseq_mmvnmt.text.subwords import subword_scheme

logger = logging.getLogger(__name__)


@register_task("multimodal_translation", dataclass=MultimodalTranslationConfig)
class MultimodalTranslationTask(TranslationTask):
    """Every fairseq command builds its models before it loads data, so they decide what to load."""

    cfg: MultimodalTranslationConfig

    def __init__(self, cfg: MultimodalTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self._folders = [Path(folder) for folder in utils.split_paths(cfg.data)]
        self._image_models: list[TranslationModel] = []
        self._training = False
        keep_freed_memory()
        if cfg.left_pad_target:
            raise InputError("--left-pad-target is not supported; targets are padded on the right.")
        if cfg.eval_bleu:  # score the text that users score, not its subwords
            record = FolderRecord.read(self._folders[0])
            cfg.eval_bleu_remove_bpe = cfg.eval_bleu_remove_bpe or subword_scheme(tgt_dict.symbols)
            if record and record.tokenized and cfg.eval_bleu_detok == "space":
                cfg.eval_tokenized_bleu = True

    @classmethod
    def setup_task(cls, cfg: MultimodalTranslationConfig, **kwargs: Any) -> Any:
        if not Path(folder := utils.split_paths(cfg.data)[0]).is_dir():
            raise InputError(f"The data folder {folder} does not exist.")
        if (cfg.source_lang is None) != (cfg.target_lang is None):  # fairseq would ignore it
            raise InputError("Pass both -s and -t, or neither.")
        return super().setup_task(cfg, **kwargs)

    @classmethod
    def load_dictionary(cls, filename: str) -> PieceDictionary:
        if not Path(filename).is_file():
            raise InputError(f"{filename} does not exist. Check the data folder, -s and -t.")
        return PieceDictionary.load(filename)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        self._training = not from_checkpoint
        if getattr(cfg, "_name", None) not in ARCHITECTURES:
            if self.cfg.source_mask not in (None, NO_MASK):
                raise InputError("--source-mask needs a cgru, vnmt or mmvnmt.")
            if from_checkpoint:
                disarm_stock_config(cfg)
            elif self.cfg.warm_start:
                raise InputError("--warm-start needs --arch cgru, vnmt or mmvnmt.")
            return super().build_model(cfg, from_checkpoint)

        restored = self._checkpoint_to_restore() if self._training else None
        if self._training:
            self._record(cfg, restored)
        model: TranslationModel = super().build_model(cfg, from_checkpoint)
        model.seed = self.cfg.seed
        if self.cfg.source_mask:
            model.hide_words(self_contained(self.cfg.source_mask))
        elif model.source_mask_spec != NO_MASK:
            logger.warning(f"hiding source words as in training: {model.source_mask_spec[:80]}")
        if model.network.image is not None:
            model.image_mode = str(self.cfg.image_mode or model.image_mode)
            self._image_models.append(model)
        if self._training and self.cfg.warm_start and restored is None:
            warm_start(model, Path(self.cfg.warm_start), self)
        return model

    def _checkpoint_to_restore(self) -> Path | None:
        """The checkpoint that fairseq is about to load over the new model, if any."""
        cfg = self.cfg
        if cfg.warm_start and cfg.finetune_from_model:
            raise InputError("Pass --warm-start or --finetune-from-model, not both.")
        default = cfg.restore_file == "checkpoint_last.pt"
        last = Path(cfg.save_dir, cfg.restore_file) if default else Path(cfg.restore_file)
        if last.is_file():
            return last
        return Path(cfg.finetune_from_model) if cfg.finetune_from_model else None

    def _record(self, cfg: Any, restored: Path | None) -> None:
        """Write into the model's configuration what later commands must match."""
        cfg.languages = f"{self.cfg.source_lang}-{self.cfg.target_lang}"
        cfg.source_dictionary_hash = dictionary_hash(self.source_dictionary)
        cfg.target_dictionary_hash = dictionary_hash(self.target_dictionary)
        saved = read_checkpoint(restored)[0].model if restored else None
        if getattr(saved, "_name", None) in ARCHITECTURES:
            check_saved_config(saved, self)
        origin = saved
        if restored is None and self.cfg.warm_start:
            origin = read_checkpoint(Path(self.cfg.warm_start))[0].model
        kept = getattr(origin, "trained_source_mask", NO_MASK)
        cfg.trained_source_mask = self_contained(mask) if (mask := self.cfg.source_mask) else kept
        if "image_width" not in cfg:
            return
        if saved is not None and hasattr(saved, "image_width"):
            for fact in ("image_width", "image_extractor", "trained_image_mode"):
                cfg[fact] = saved[fact]
        elif self.cfg.image_mode == "none" and not self._features(self._folders[0]).exists():
            cfg.image_width = 1
        else:
            cfg.image_width, cfg.image_extractor = describe_features(
                self._features(self._folders[0])
            )
        cfg.trained_image_mode = str(self.cfg.image_mode or cfg.trained_image_mode)

    def _features(self, folder: Path) -> Path:
        return Path(self.cfg.image_features) if self.cfg.image_features else folder / IMAGES

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        shard = (epoch - 1) % len(self._folders) if split == self.cfg.train_subset else 0
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{self._folders[shard]} has no split named {split!r}.") from None
        pairs = self.datasets[split]
        models = [model for model in self._image_models if model.image_mode != "none"]
        images = None
        try:
            if models:
                images = self.load_images(self._folders[shard], split, pairs, models)
        except NoImagesError:
            if self._training or any(model.translates_with_images for model in models):
                raise
        self.datasets[split] = MultimodalDataset(
            pairs,
            images,
            modes={model.image_mode for model in models},
            seed=self.cfg.seed,
            keep_sources_together=self.cfg.score_reference and self.cfg.generator == "fast",
        )

    def load_images(
        self, folder: Path, split: str, pairs: LanguagePairDataset, models: list[TranslationModel]
    ) -> SentenceImages:
        parts = pairs.src.datasets if isinstance(pairs.src, ConcatDataset) else [pairs.src]
        counts = {f"{split}{number or ''}": len(part) for number, part in enumerate(parts)}
        path = self._features(folder)
        images = load_sentence_images(path, folder, counts)
        if len(parts) > 1:
            repeats = [images.rows[: counts[split]]] * (self.cfg.upsample_primary - 1)
            images = replace(images, rows=np.concatenate([*repeats, images.rows]))

        for model in models:
            model.check_features(images.tables[0])
        logger.info(
            f"{split}: {(images.rows != NO_IMAGE).sum():,} of {len(pairs):,} sentences have an "
            f"image (image mode: {', '.join(model.image_mode for model in models)})"
        )
        return images

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """Honours `--num-shards` and `--shard-id`, which fairseq-generate does not pass on."""
        shards, shard = self.cfg.num_shards, self.cfg.shard_id
        if not 0 <= shard < shards:
            raise InputError(f"--shard-id must be from 0 to {shards - 1}, not {shard}.")
        if not self._training and isinstance(dataset, MultimodalDataset):
            kwargs["num_shards"] = kwargs.get("num_shards", 1) * shards
            kwargs["shard_id"] = kwargs.get("shard_id", 0) * shards + shard
        if not torch.cuda.is_available() and kwargs.get("num_workers") == 1:
            # fairseq's default. A worker would stall torch's threads, which have every core,
            # for longer than a batch takes to collate.
            kwargs.update(num_workers=0, data_buffer_size=0)
        return super().get_batch_iterator(dataset, *args, **kwargs)

    def build_generator(self, models: list[Any], args: Any, *more: Any, **kwargs: Any) -> Any:
        for model in models:
            model.eval()
            if not all(weight.isfinite().all() for weight in model.parameters()):
                raise InputError("A checkpoint's weights hold NaN or infinity.")
        stock = super().build_generator(models, args, *more, **kwargs)
        return faster_equivalent(stock, models, args) if self.cfg.generator == "fast" else stock

    def train_step(
        self,
        sample: dict[str, Any],
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Any, ...]:
        model.train()
        model.set_num_updates(update_num)
        amp = torch.autocast("cuda", enabled=isinstance(optimizer, AMPOptimizer))
        with amp, autocast(str(self.cfg.autocast or "off"), model):
            loss, sample_size, log = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, log

    def inference_step(self, generator: Any, models: list[Any], *args: Any, **kwargs: Any) -> Any:
        # `--eval-bleu` searches in float32, as fairseq-generate does by default.
        with autocast("off" if self._training else str(self.cfg.autocast or "off"), models[0]):
            return super().inference_step(generator, models, *args, **kwargs)
