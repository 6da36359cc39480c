"""How an extractor is named in a store and a checkpoint: `TIMM_NAME` or `TIMM_NAME@HASH`."""

from pathlib import Path

from fairseq_mmvnmt.files import sha256

# timm's own default for `resnet50` has newer weights, which do not give Multi30k's features.
_PRESETS = {"resnet50": "resnet50.tv_in1k", "vgg19": "vgg19.tv_in1k"}


def full_name(name: str) -> str:
    return _PRESETS.get(name, name)


def weights_mark(weights: Path | None) -> str:
    """What follows the name of a network that has weights of the user's own."""
    return "" if weights is None else f"@{sha256(weights)[:16]}"
