"""How an extractor is named in a store and a checkpoint: `TIMM_NAME[+projection][@HASH]`.

A recorded name means the same vectors in every release. Without `+projection` they are what
timm's classifier would read, even for CLIP.
"""

import re
from pathlib import Path

from fairseq_mmvnmt.files import sha256

PROJECTION = "+projection"
UNPROJECTED = "+unprojected"  # only ever typed: the name before it is recorded as it stands

_PRESETS = {
    # timm's own default for `resnet50` has newer weights, which do not give Multi30k's features.
    "resnet50": "resnet50.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "clip": "vit_base_patch32_clip_224.openai",
}
_HUB_PREFIX = re.compile(r"^(?:hf[-_]hub:)?timm/")
# A `_gap` network lacks CLIP's pooling, and fine-tuning on ImageNet replaced the projection.
_CLIP = re.compile(r"(?=.*clip)(?!.*(?:_gap\.|_ft_in))(?:vit|eva|resnet|convnext|fastvit)\w+\.\w+")


def full_name(typed: str) -> str:
    """The name that is recorded for one that a user typed."""
    name, at, weights = _HUB_PREFIX.sub("", typed).partition("@")
    name = _PRESETS.get(name, name)
    if _CLIP.fullmatch(name):  # the tag alone decides the activation
        name = name.replace("_quickgelu", "") + PROJECTION
    return name.removesuffix(UNPROJECTED) + at + weights


def weights_mark(weights: Path | None) -> str:
    """What follows the name of a network that has weights of the user's own."""
    return "" if weights is None else f"@{sha256(weights)[:16]}"
