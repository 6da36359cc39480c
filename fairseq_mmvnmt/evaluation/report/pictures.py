"""Pictures as `data:` addresses, so that the page needs no other file."""

import base64
import io
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.evaluation.report.attention import Attention
from fairseq_mmvnmt.images.crop import Crop
from fairseq_mmvnmt.images.photos import Image, read_photo

_SIDE = 240  # pixels
_DARKEST = 0.75  # the opacity of the shade over a patch that gets no attention


class WordLook(NamedTuple):
    word: str
    shade: str  # a picture with a pixel for each patch, to lay over the photograph
    peak: float  # the weight of the patch that it looks at most


class Looks(NamedTuple):
    photo: str  # the part that the extractor saw
    words: list[WordLook]


def thumbnail(path: Path) -> str:
    photo = read_photo(path)
    photo.thumbnail((_SIDE, _SIDE))
    return _address(photo, "jpeg")


def looks(path: Path, crop: Crop, attention: Attention) -> Looks:
    assert attention.patches is not None
    photo = read_photo(path)
    seen = photo.crop(crop.box(*photo.size)).resize((_SIDE, _SIDE))
    rows = zip(attention.source, attention.patches, strict=True)
    words = [WordLook(word, _shade(weights), float(weights.max())) for word, weights in rows]
    return Looks(_address(seen, "jpeg"), words)


def _shade(weights: NDArray[np.float32]) -> str:
    side = math.isqrt(len(weights))
    grid = weights[-side * side :].reshape(side, side) / weights.max()
    black_and_opacity = np.stack([0 * grid, 255 * _DARKEST * (1 - grid)], 2)
    return _address(Image.fromarray(black_and_opacity.round().astype(np.uint8)), "png")


def _address(picture: Image.Image, kind: str) -> str:
    picture.info.clear()  # a comment would be copied into the page
    picture.save(encoded := io.BytesIO(), kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
