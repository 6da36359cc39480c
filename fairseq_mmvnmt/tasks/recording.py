"""What training writes into a model's configuration, for later commands to match."""

from pathlib import Path
from typing import Any

from fairseq_mmvnmt.data.dictionary import dictionary_hash
from fairseq_mmvnmt.data.masking import NO_MASK, self_contained
from fairseq_mmvnmt.images.sentences import describe_features


def record(cfg: Any, task: Any, features: Path, restored: Any, origin: Any) -> None:
    """`restored` and `origin` are the saved configurations of a resume and of a warm start."""
    cfg.languages = f"{task.cfg.source_lang}-{task.cfg.target_lang}"
    cfg.source_dictionary_hash = dictionary_hash(task.source_dictionary)
    cfg.target_dictionary_hash = dictionary_hash(task.target_dictionary)
    kept = getattr(restored or origin, "trained_source_mask", NO_MASK)
    cfg.trained_source_mask = self_contained(mask) if (mask := task.cfg.source_mask) else kept
    if "image_width" not in cfg:
        return
    if hasattr(restored, "image_width"):
        for fact in ("image_width", "image_extractor", "trained_image_mode"):
            cfg[fact] = restored[fact]
    elif task.cfg.image_mode == "none" and not features.exists():
        cfg.image_width = 1
    else:
        cfg.image_width, cfg.image_extractor = describe_features(features)
    cfg.trained_image_mode = str(task.cfg.image_mode or cfg.trained_image_mode)
