"""Where a model looked, and what the image did, as the report draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_CELLS = 10_000


@dataclass(frozen=True)
class Attention:
    source: list[str]  # subwords, as the model saw them
    target: list[str]
    weights: NDArray[np.float32]  # (target, source); each row sums to 1
    patches: NDArray[np.float32] | None = None  # (source, patches), if its words look at an image's

    @property
    def is_readable(self) -> bool:
        """Whether it is small enough to draw."""
        return self.weights.size <= _MOST_CELLS


class ModelView(NamedTuple):
    """Of one translation."""

    attention: Attention
    effects: Sequence[tuple[str, float]]  # each word, and the nats that an image adds to it, if any
    preprocessing: str = ""  # the extractor's, if the model was shown the sentence's own photograph
