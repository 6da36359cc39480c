"""Every number that `mmvnmt train` chooses, and how each follows from the corpus's size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

BATCH_TOKENS = 2048
EXTRACTOR = "clip"

COMMON_OPTIONS = {
    "--task": "multimodal_translation",
    "--criterion": "elbo",
    "--label-smoothing": 0.1,
    "--optimizer": "fused_adam",
    "--adam-betas": "(0.9,0.98)",
    "--weight-decay": 0.1,
    "--clip-norm": 1,
    "--lr": 5e-3,
    "--lr-scheduler": "polynomial_decay",
    "--autocast": "auto",
}
WARM_UP = 100  # updates, or a third of a shorter run


def updates(batches: float) -> int:
    """Sixteen epochs of Multi30k's 270 batches; more of a smaller corpus, fewer of a larger."""
    return max(300, int(round(4300 * (batches / 270) ** 0.75, -1)))


@dataclass(frozen=True)
class Stage:
    """One run of fairseq-train. Each starts from the one before."""

    name: str
    architecture: str
    length: Callable[[float], int] = updates  # from an epoch's batches
    options: dict[str, object] = field(default_factory=dict)
    model_options: dict[str, object] = field(default_factory=dict)  # for any model that has them
    keep_last: bool = False
    fixed_length: bool = False  # the stages before it make up a given total


TEXT = Stage("text", "cgru_tuned", options={"--weight-decay": 0.2})
# Text first, as in the paper: the latent and the image then refine a model that can translate.
IMAGES = Stage(
    "images",
    "mmvnmt_tuned",
    lambda batches: round(0.15 * updates(batches)),
    {"--lr": 1e-3, "--warmup-updates": 25},
    {"image_norm": "centered"},
)
AMBIGUITY = Stage(
    "ambiguity",
    "mmvnmt_tuned",
    lambda batches: 700,
    {"--lr": 2e-3, "--warmup-updates": 30, "--weight-decay": 0.2},
    {
        "image_norm": "centered",
        "image_embed_dim": 1024,
        "stand_in_images": 256,
        "freeze_embeddings": True,  # or else it learns which nouns the table has
    },
    keep_last=True,  # validation text has almost no ambiguous sentence
    fixed_length=True,
)
AMBIGUOUS_PAIRS = 1.4  # for each real one
# What takes the place of a text model when a stage needs the image.
WITH_IMAGE = {
    "cgru": "mmvnmt",
    "vnmt": "mmvnmt",
    "cgru_tuned": "mmvnmt_tuned",
    "vnmt_tuned": "mmvnmt_tuned",
    "mmt_transformer": "mmvnmt_transformer",
}


def subwords(pairs: int, characters: int) -> int:
    """8,000 for Multi30k's 29,000 pairs. Each character and each byte needs one of them."""
    return max(min(100 * round(0.47 * math.sqrt(pairs)), 16_000), characters + 600)


def dropout(epochs: float) -> float:
    """0.24 for ten epochs, and 0.35 for thirty."""
    return round(min(0.45, 0.1 + 0.1 * math.log(max(1, epochs / 2.5))), 2)
