"""Every number that `mmvnmt train` chooses, and how each follows from the corpus's size."""

import math
from dataclasses import dataclass, field, replace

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


@dataclass(frozen=True)
class Stage:
    """One run of fairseq-train. Each starts from the one before."""

    name: str
    architecture: str
    share: float = 1  # of all the updates
    options: dict[str, object] = field(default_factory=dict)


_TEXT = Stage("text", "cgru_tuned", options={"--weight-decay": 0.2})
TEXT_ALONE = [_TEXT]
# Text first, as in the paper: the latent and the image then refine a model that can translate.
WITH_IMAGES = [
    replace(_TEXT, share=0.87),
    Stage("images", "mmvnmt_tuned", 0.13, {"--lr": 1e-3, "--warmup-updates": 25}),
]


def subwords(pairs: int, characters: int) -> int:
    """8,000 for Multi30k's 29,000 pairs. Each character and each byte needs one of them."""
    return max(min(100 * round(0.47 * math.sqrt(pairs)), 16_000), characters + 600)


def updates(batches: float) -> int:
    """Sixteen epochs of Multi30k's 270 batches; more of a smaller corpus, fewer of a larger."""
    return max(300, int(round(4300 * (batches / 270) ** 0.75, -1)))


def dropout(epochs: float) -> float:
    """0.24 for ten epochs, and 0.35 for thirty."""
    return round(min(0.45, 0.1 + 0.1 * math.log(max(1, epochs / 2.5))), 2)
