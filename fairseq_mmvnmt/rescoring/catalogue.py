"""The features that a weights file or `--feature` can name."""

import re

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.rescoring.feature import Feature
from fairseq_mmvnmt.rescoring.features.image_text import ImageText
from fairseq_mmvnmt.rescoring.features.mapped_cosine import MappedCosine
from fairseq_mmvnmt.rescoring.features.sentence_cosine import SentenceCosine
from fairseq_mmvnmt.rescoring.features.translation import Backward, Forward, LanguageModel

_BUILT_IN = Forward, Backward, LanguageModel, MappedCosine, SentenceCosine, ImageText
_OTHER_COLUMNS = re.compile(r"list\d+|words|user")

FEATURES: dict[str, type[Feature]] = {kind.name: kind for kind in _BUILT_IN}


def add_feature(kind: type[Feature]) -> None:
    """Make its name a choice of `mmvnmt rescore --feature`."""
    name = getattr(kind, "name", "")
    if name in FEATURES or _OTHER_COLUMNS.fullmatch(name) or not re.fullmatch(r"\w+", name):
        raise InputError(
            f"{kind.__name__}.name, {name!r}, is taken, or is not made of letters, digits and _."
        )
    FEATURES[name] = kind


def find_feature(name: str, asker: object) -> type[Feature]:
    if name not in FEATURES:
        raise InputError(
            f"{asker} names the feature {name!r}, which the plugin lacks. "
            "Name the package that adds it with --user-dir."
        )
    return FEATURES[name]


def users_feature(option: str) -> Feature:
    """From `--feature NAME` or `--feature NAME=ARGUMENT`."""
    name, _, argument = option.partition("=")
    if (kind := find_feature(name, "--feature")) in _BUILT_IN:
        raise InputError(f"--feature is for your own features; {name} has an option of its own.")
    return kind(argument)
