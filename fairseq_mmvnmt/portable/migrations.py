"""The only code that knows what earlier releases saved.

version 2   added the option `readout`
version 3   moved the weights under their parts, and records whether absence was learnt
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from fairseq_mmvnmt.errors import check_version

VERSION = 3

_MOVED_IN_3 = {
    "network.source_embedding.": "network.backbone.source_embedding.",
    "network.encoder.": "network.backbone.encoder.",
    "network.decoder.": "network.backbone.decoder.",
    "network.image.": "network.image.projection.",
}


def migrated_config(config: Mapping[str, Any], origin: object) -> dict[str, Any]:
    check_version(version := config.get("format_version"), VERSION, origin)
    return {**config, **({"readout": "tanh"} if version == 1 else {}), "format_version": VERSION}


def migrated_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """fairseq does not say which version it is loading, so the names tell.

    The parameters keep their order, by which a saved optimiser finds them.
    """
    if "network.decoder.energy" not in weights:
        return dict(weights)
    moved = {}
    for name, weight in weights.items():
        part = next(filter(name.startswith, _MOVED_IN_3), "")
        moved[_MOVED_IN_3.get(part, "") + name.removeprefix(part)] = weight
    if (absent := weights.get("network.image.absent")) is not None:
        moved["network.image.absence_learnt"] = absent.ne(0).any()  # it began as zeros
    return moved
