"""Checkpoints and their data folder, as a fairseq task and models that are ready to run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq.data import data_utils

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.checkpoints import read_checkpoint
from fairseq_mmvnmt.modules.kernels import default_device
from fairseq_mmvnmt.registration import register
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask


def load_models(
    checkpoints: Sequence[Path],
    data: Path,
    device: str | None = None,
    seed: int = 1,
    **options: Any,
) -> tuple[MultimodalTranslationTask, list[Any]]:
    """`options` are the task's. The first checkpoint decides the direction."""
    register()
    saved = [read_checkpoint(path) for path in checkpoints]
    languages = saved_languages(saved[0][0], data)
    task = MultimodalTranslationTask.setup_task(
        MultimodalTranslationConfig(
            data=str(data),
            source_lang=languages[0],
            target_lang=languages[1],
            train_subset="train",
            dataset_impl=None,
            required_seq_len_multiple=1,
            seed=seed,
            score_reference=False,
            **options,
        )
    )
    models, device = [], device or default_device()
    for path, (cfg, weights) in zip(checkpoints, saved, strict=True):
        model = task.build_model(cfg.model, from_checkpoint=True)
        try:
            model.load_state_dict(weights, model_cfg=cfg.model)
        except RuntimeError:
            raise InputError(f"{path} does not fit the dictionaries in {data}.") from None
        models.append(model.to(device).eval())
    return task, models


def saved_languages(cfg: Any, data: Path) -> list[str]:
    """A checkpoint's source and target. fairseq saves only the languages that the user typed."""
    if recorded := getattr(cfg.model, "languages", ""):
        return recorded.split("-", 1)
    typed = [cfg.task.source_lang, cfg.task.target_lang]
    return list(data_utils.infer_language_pair(str(data))) if None in typed else typed


def codecs(task: MultimodalTranslationTask) -> tuple[Codec, Codec]:
    """For the source and the target."""
    folder = Path(task.cfg.data)
    return (
        Codec(folder, task.cfg.source_lang, task.source_dictionary),
        Codec(folder, task.cfg.target_lang, task.target_dictionary),
    )
