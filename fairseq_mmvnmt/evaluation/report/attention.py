"""Where a model looked, as the report draws it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Attention:
    source: list[str]  # subwords, as the model saw them
    target: list[str]
    weights: NDArray[np.float32]  # (target, source); each row sums to 1
