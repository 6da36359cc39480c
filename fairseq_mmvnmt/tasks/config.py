"""The options of the `multimodal_translation` task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq import utils
from fairseq.dataclass import ChoiceEnum
from fairseq.tasks.translation import TranslationConfig
from omegaconf import II

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import IMAGE_MODES
from fairseq_mmvnmt.modules.options import option
from fairseq_mmvnmt.text.vocabulary import Vocabulary

ImageMode: Any = ChoiceEnum(IMAGE_MODES)
Generator: Any = ChoiceEnum(["fast", "fairseq"])
Autocast: Any = ChoiceEnum(["off", "bf16", "auto"])


@dataclass
class MultimodalTranslationConfig(TranslationConfig):
    image_features: Optional[str] = option(
        None, "an images.h5, or a folder of SPLIT.npy files (default: DATA/images.h5)"
    )
    image_mode: Optional[ImageMode] = option(
        None, "what the model is shown (default: what the checkpoint was trained with, or real)"
    )
    image_list: Optional[str] = option(
        None, "for fairseq-interactive: each line's image name; an empty line for none"
    )
    source_mask: Optional[str] = option(
        None,
        "hide source words: first:K, random:P, words:FILE or none "
        "(default: what the checkpoint was trained with, or none)",
    )
    warm_start: Optional[str] = option(
        None, "on a fresh start, take the shared weights from this checkpoint or exported model"
    )
    both_directions: int = option(
        0, "in this many first updates, exchange source and target in every second one"
    )
    generator: Generator = option("fast", "whose beam search and scorer to use")
    autocast: Optional[Autocast] = option(
        None, "compute in bfloat16: never, always, or where the hardware has it (default: off)"
    )
    eval_meteor: Optional[str] = option(
        None, "with --eval-bleu, also log METEOR, from this meteor-1.5.jar"
    )
    # fairseq's default of -1 breaks a folder that has train1.
    upsample_primary: int = option(1, "how many times an epoch repeats train, beside train1...")

    seed: int = II("common.seed")
    num_shards: int = II("dataset.num_shards")
    shard_id: int = II("dataset.shard_id")
    # As a bool, fairseq-train would turn the unresolved reference itself into True.
    score_reference: Any = II("generation.score_reference")
    interactive_input: str = II("interactive.input")
    max_update: int = II("optimization.max_update")
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    continue_once: Optional[str] = II("checkpoint.continue_once")
    checkpoint_suffix: str = II("checkpoint.checkpoint_suffix")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")


def check_options(cfg: MultimodalTranslationConfig) -> None:
    first, *shards = map(Path, utils.split_paths(cfg.data))
    if not first.is_dir():
        raise InputError(f"The data folder {first} does not exist.")
    if (cfg.source_lang is None) != (cfg.target_lang is None):  # fairseq would ignore it
        raise InputError("Pass both -s and -t, or neither.")
    if cfg.left_pad_target:
        raise InputError("--left-pad-target is not supported; targets are padded on the right.")
    if cfg.eval_meteor and not cfg.eval_bleu:
        raise InputError("--eval-meteor scores the translations of --eval-bleu; pass both.")
    if not 0 <= cfg.shard_id < cfg.num_shards:
        raise InputError(f"--shard-id must be from 0 to {cfg.num_shards - 1}, not {cfg.shard_id}.")
    for shard in shards:  # fairseq reads every shard with the first's dictionaries
        for path in shard.glob("dict.*.txt"):
            theirs = first / path.name
            if theirs.exists() and Vocabulary.read(path).hash != Vocabulary.read(theirs).hash:
                raise InputError(f"{path} differs from {first}'s. Shards must share it.")
