"""Each hypothesis's likeliest next words, found without an exact score for every word."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.modules.kernels import with_round_rows
from fairseq_mmvnmt.modules.narrow_weights import ByteLayer
from fairseq_mmvnmt.text.vocabulary import PAD

# The bits of the float32 exp(x) are, to within 3%, the integer x × _NAT + _ONE (Schraudolph, 1999).
_NAT = 2**23 / math.log(2)
_ONE = (127 - 0.0573) * 2**23  # so that the errors cancel in a long sum
_HIGHEST = 70 * _NAT + _ONE  # a sum of such terms could overflow
_LEAST_WINDOW = 4.5  # nats; the words further down then move a score by about 0.001
_MOST_A_ROW = 64  # on average. Above it, the model is unsure of everything.


class Likely(NamedTuple):
    rows: NDArray[np.int64]  # in ascending order
    words: NDArray[np.int64]
    log_probs: NDArray[np.float32]


def likely_among(log_probs: Tensor, window: float, count: int) -> Likely:
    """The words within `window` nats of their row's best, or at least the `count` best of them."""
    table = log_probs.numpy()
    floors = table.max(1, keepdims=True) - window
    places = (table >= floors).ravel().nonzero()[0]
    if math.isnan(floors.sum()):
        refuse_nan(log_probs)
    if places.size > max(count, _MOST_A_ROW) * len(table):
        values, best = (part.numpy() for part in log_probs.topk(count))
        places = (best + np.arange(0, table.size, table.shape[1])[:, None])[values >= floors]
    rows, words = np.divmod(places, table.shape[1])
    return Likely(rows, words, table.take(places))


class RoughSoftmax:
    """Scores the vocabulary in 8 bits, and then only the likely words in 32.

    The others count only in the sum that normalises, where their errors mostly cancel.
    """

    def __init__(self, layers: Sequence[tuple[Tensor, Tensor]]) -> None:
        """`layers` has each member's weight and bias."""
        # What all words share changes no probability, and would add the same error to them all.
        self._exact = [(weight - weight.mean(0), bias - bias.mean()) for weight, bias in layers]
        never = torch.tensor([PAD])
        self._rough = [
            ByteLayer(weight * _NAT, (bias * _NAT + _ONE).index_fill_(0, never, -_HIGHEST))
            for weight, bias in self._exact
        ]

    def likely(self, readouts: Sequence[Tensor], window: float) -> Likely | None:
        """At least those within about `window` nats of a member's best; None if it cannot tell."""
        count = readouts[0].size(0)
        for readout in readouts:
            refuse_nan(readout.sum())
        tables = [
            layer(with_round_rows(readout))[:count]
            for layer, readout in zip(self._rough, readouts, strict=True)
        ]
        peaks = [table.amax(1, keepdim=True).numpy() for table in tables]
        if not all(peak.max() < _HIGHEST for peak in peaks):
            return None
        reach = max(window, _LEAST_WINDOW) * _NAT
        near = (t.numpy() > peak - reach for t, peak in zip(tables, peaks, strict=True))
        places = functools.reduce(np.logical_or, near).ravel().nonzero()[0]
        if places.size > _MOST_A_ROW * count:
            return None
        rows, words = map(torch.from_numpy, np.divmod(places, tables[0].size(1)))
        probabilities = torch.zeros(places.size)
        for table, readout, (weight, bias) in zip(tables, readouts, self._exact, strict=True):
            products = weight.index_select(0, words).mul_(readout.index_select(0, rows))
            exact = products.sum(1).add_(bias[words]).exp_()
            table.view(torch.int32).copy_(table)  # now each word's exponential
            table[rows, words] = exact
            probabilities.addcdiv_(exact, table.sum(1)[rows], value=1 / len(tables))
        return Likely(rows.numpy(), words.numpy(), probabilities.log_().numpy())
