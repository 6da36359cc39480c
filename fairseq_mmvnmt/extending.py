"""All that a user's own module needs in order to add a model or a rescoring feature.

See `docs/extending.md`.
"""

import re
import sys
from dataclasses import MISSING, fields
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.backbone import (
    Backbone,
    Decoded,
    Encoded,
    Memory,
    State,
    Vocabularies,
    Widths,
    Words,
)
from fairseq_mmvnmt.modules.cgru.backbone import CGRU
from fairseq_mmvnmt.modules.image import Fused, FusionOptions, ImageFusion, ImageProjection, Images
from fairseq_mmvnmt.modules.kernels import Linear
from fairseq_mmvnmt.modules.options import flag, option, rate, width
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES, Architecture
from fairseq_mmvnmt.portable.description import TrainingFacts
from fairseq_mmvnmt.registration import register
from fairseq_mmvnmt.rescoring.catalogue import add_feature
from fairseq_mmvnmt.rescoring.feature import Chunk, Feature

__all__ = [
    "CGRU",
    "Backbone",
    "Chunk",
    "Decoded",
    "Encoded",
    "Feature",
    "Fused",
    "FusionOptions",
    "ImageFusion",
    "ImageProjection",
    "Images",
    "Linear",
    "Memory",
    "Packing",
    "State",
    "Vocabularies",
    "Widths",
    "Words",
    "add_architecture",
    "add_feature",
    "option",
    "rate",
    "width",
]


def add_architecture(
    name: str,
    *,
    backbone: type[Backbone] = CGRU,
    image: type[ImageFusion] | None = None,
    latent: bool = False,
    **defaults: Any,
) -> None:
    """Make `name` a choice of `--arch`. `defaults` replace those of its parts' options."""
    if name in ARCHITECTURES or not re.fullmatch(r"[A-Za-z]\w*", name):
        raise InputError(f"{name!r} is taken, or is not made of letters, digits and _.")
    architecture = Architecture(backbone, image, latent, defaults)
    known = [entry.name for entry in fields(TrainingFacts)]
    for entry, _, _ in architecture.option_fields:
        default = defaults.get(entry.name, entry.default)
        if entry.name in known:
            raise InputError(f"{name} has {flag(entry.name)} twice. Rename one.")
        if default is MISSING or default is True:  # fairseq would give True an inverted flag
            raise InputError(f"{name}'s {flag(entry.name)} needs a default other than True.")
        known.append(entry.name)
    if unknown := sorted(defaults.keys() - architecture.complete({}).keys()):
        raise InputError(f"{name} has no option {flag(unknown[0])} to give a default to.")
    ARCHITECTURES[name] = architecture
    try:
        _tell_fairseq()
    except InputError:
        del ARCHITECTURES[name]
        raise


def _tell_fairseq() -> None:
    """One of its commands has imported it by now. Ours do without it, and are quicker to start."""
    if "fairseq" in sys.modules:
        register()


_tell_fairseq()
