"""fairseq's translation task, plus one image vector for each sentence."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import ConcatDataset, LanguagePairDataset
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.data.dataset import MultimodalDataset
from fairseq_mmvnmt.data.dictionary import PieceDictionary
from fairseq_mmvnmt.data.folder import IMAGES, SUBWORDS, FolderRecord
from fairseq_mmvnmt.data.masking import NO_MASK, self_contained
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import (
    NoImagesError,
    SentenceImages,
    load_sentence_images,
)
from fairseq_mmvnmt.images.tables import NO_IMAGE
from fairseq_mmvnmt.models.checkpoints import read_checkpoint
from fairseq_mmvnmt.models.saved_config import disarm_stock_model
from fairseq_mmvnmt.models.translation_model import (
    ARCHITECTURES,
    TranslationModel,
    check_saved_config,
)
from fairseq_mmvnmt.models.warm_start import Origin, check_same_shape, warm_start
from fairseq_mmvnmt.modules.allocator import keep_freed_memory
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.generators import faster_equivalent
from fairseq_mmvnmt.tasks.interactive import LineImages
from fairseq_mmvnmt.tasks.precision import autocast
from fairseq_mmvnmt.tasks.recording import record
from fairseq_mmvnmt.tasks.resuming import checkpoint_to_restore
from fairseq_mmvnmt.tasks.validation import ValidationMeteor
from fairseq_mmvnmt.text.nbest.entries import is_in_pieces
from fairseq_mmvnmt.text.subwords import subword_scheme

logger = logging.getLogger(__name__)


@register_task("multimodal_translation", dataclass=MultimodalTranslationConfig)
class MultimodalTranslationTask(TranslationTask):
    """Every fairseq command builds its models before it loads data, so they decide what to load."""

    cfg: MultimodalTranslationConfig
    sequence_generator: Any  # for --eval-bleu

    def __init__(self, cfg: MultimodalTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self._folders = [Path(folder) for folder in utils.split_paths(cfg.data)]
        self._image_models: list[TranslationModel] = []
        self._training = False
        self._line_images: LineImages | None = None
        self._meteor: ValidationMeteor | None = None
        keep_freed_memory()
        if cfg.eval_meteor and not cfg.eval_bleu:
            raise InputError("--eval-meteor scores the translations of --eval-bleu; pass both.")
        for shard in self._folders[1:]:  # fairseq reads every shard with the first's dictionaries
            for language, first in ((cfg.source_lang, src_dict), (cfg.target_lang, tgt_dict)):
                path = shard / f"dict.{language}.txt"
                if path.exists() and self.load_dictionary(str(path)).symbols != first.symbols:
                    raise InputError(
                        f"{path} differs from {self._folders[0]}'s. Shards must share it."
                    )
        if cfg.left_pad_target:
            raise InputError("--left-pad-target is not supported; targets are padded on the right.")
        if cfg.eval_bleu:  # score the text that users score, not its subwords
            folder = FolderRecord.read(self._folders[0])
            cfg.eval_bleu_remove_bpe = cfg.eval_bleu_remove_bpe or subword_scheme(tgt_dict.symbols)
            if folder and folder.tokenized and cfg.eval_bleu_detok == "space":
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
        restored = checkpoint_to_restore(self.cfg) if self._training else None
        if getattr(cfg, "_name", None) in ARCHITECTURES:
            model = self._build_own_model(cfg, restored)
        else:
            if self.cfg.source_mask not in (None, NO_MASK):
                raise InputError("--source-mask needs a cgru, vnmt or mmvnmt.")
            if from_checkpoint:
                disarm_stock_model(cfg)
            elif self.cfg.warm_start:
                raise InputError("--warm-start needs --arch cgru, vnmt or mmvnmt.")
            model = super().build_model(cfg, from_checkpoint)
        if self.cfg.eval_meteor:
            language, words = self.cfg.target_lang, self.target_dictionary
            codec, jar = Codec(self._folders[0], language, words), Path(self.cfg.eval_meteor)
            meteor = ValidationMeteor(self.sequence_generator, jar, language, codec, words.pad())
            self.sequence_generator = self._meteor = meteor
        return model

    def _build_own_model(self, cfg: Any, restored: Path | None) -> TranslationModel:
        saved = restored and read_checkpoint(restored)[0].model
        own = getattr(saved, "_name", None) in ARCHITECTURES
        if own:
            check_saved_config(saved, self)
        origin = None
        if self._training:
            if self.cfg.warm_start and restored is None:
                origin = Origin.read(Path(self.cfg.warm_start))
            record(cfg, self, self._features(self._folders[0]), saved, origin and origin.cfg)
        model: TranslationModel = super().build_model(cfg, not self._training)
        if own and restored:
            check_same_shape(saved, model.cfg, restored)
        model.seed = self.cfg.seed
        if self.cfg.source_mask and not self._training:
            model.hide_words(self_contained(self.cfg.source_mask))
        elif not self.cfg.source_mask and model.source_mask_spec != NO_MASK:
            logger.warning(f"hiding source words as in training: {model.source_mask_spec[:80]}")
        if model.network.image is not None:
            model.image_mode = str(self.cfg.image_mode or model.image_mode)
            self._image_models.append(model)
        if origin:
            warm_start(model, origin, self)
        return model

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
        if self.cfg.image_list:
            raise InputError("--image-list is for fairseq-interactive; a split has its own list.")
        pairs = self.datasets[split]
        models = [model for model in self._image_models if model.image_mode != "none"]
        images = None
        try:
            if models:
                images = self.load_images(self._folders[shard], split, pairs, models)
                for model in models:
                    if model.translates_with_images and not self._training:
                        model.check_missing_images(images.rows)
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

    def get_interactive_tokens_and_lengths(self, lines: list[str], encode_fn: Any) -> Any:
        """Splits into the folder's subwords a line that the user and `--bpe` have left whole."""
        lines = [encode_fn(line.removeprefix("\ufeff")) for line in lines]
        tokens, _ = super().get_interactive_tokens_and_lengths(lines, str)
        for number, line in enumerate(lines):
            if (self._folders[0] / SUBWORDS).exists() and not is_in_pieces(line):
                (tokens[number],) = self._source_codec.encode([line], as_stored=True)
        return tokens, list(map(len, tokens))

    @cached_property
    def _source_codec(self) -> Codec:
        return Codec(self._folders[0], self.cfg.source_lang, self.source_dictionary)

    def build_dataset_for_inference(self, *args: Any, **kwargs: Any) -> Any:
        pairs = super().build_dataset_for_inference(*args, **kwargs)
        models = [
            m for m in self._image_models if m.translates_with_images and m.image_mode != "none"
        ]
        if not (self.cfg.image_list and models):
            return pairs
        if self._line_images is None:
            listed, store = Path(self.cfg.image_list), self._features(self._folders[0])
            source = Path(self.cfg.interactive_input)
            self._line_images = LineImages(listed, store, models, self.cfg.seed, source)
        return self._line_images.attach(pairs)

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
        stock_members = not all(isinstance(model, TranslationModel) for model in models)
        if stock_members and any(model.image_mode != "none" for model in self._image_models):
            raise InputError(
                "fairseq's own models cannot share an ensemble with one that has images."
            )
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
        if 0 < self.cfg.max_update <= update_num:  # fairseq looks only after another update
            logger.info(f"training is already finished, at --max-update {self.cfg.max_update}")
            raise SystemExit(0)
        model.train()
        model.set_num_updates(update_num)
        amp = torch.autocast("cuda", enabled=isinstance(optimizer, AMPOptimizer))
        with amp, autocast(str(self.cfg.autocast or "off"), model):
            loss, sample_size, log = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, log

    def valid_step(self, sample: dict[str, Any], model: Any, criterion: Any) -> tuple[Any, ...]:
        loss, sample_size, log = super().valid_step(sample, model, criterion)
        return loss, sample_size, log | self._meteor.log if self._meteor else log

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        if self._meteor:
            self._meteor.reduce_metrics(logging_outputs)

    def inference_step(
        self, generator: Any, models: list[Any], sample: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        if self._line_images:
            inputs, images = sample["net_input"], self._line_images.waiting.popleft()
            inputs["images"] = utils.apply_to_sample(
                lambda x: x.to(inputs["src_tokens"].device), images
            )
        # `--eval-bleu` searches in float32, as fairseq-generate does by default.
        with autocast("off" if self._training else str(self.cfg.autocast or "off"), models[0]):
            return super().inference_step(generator, models, sample, *args, **kwargs)
