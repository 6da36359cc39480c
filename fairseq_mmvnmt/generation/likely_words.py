"""Each hypothesis's likeliest next words, found without an exact score for every word."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.modules.kernels import with_round_rows
from fairseq_mmvnmt.modules.narrow_weights import ByteLayer
from fairseq_mmvnmt.text.vocabulary import PAD

# A logit x is kept as the byte x × _NAT + _ZERO. Taken as the upper byte of a float16, that is
# exp(x) / _UNIT to within 12% (after Schraudolph, 1999), and the errors cancel in a long sum.
_NAT, _ZERO = 4 / math.log(2), 24
_UNIT = 2 ** (15 - _ZERO / 4) / 1.04
_HIGHEST = 105  # a sum of higher ones would soon overflow
_LEAST_WINDOW = 3.5  # nats; the words further down then move a score by about 0.003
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
            ByteLayer(  # of an even width
                F.pad(weight * _NAT, (0, 0, 0, len(bias) % 2)).index_fill_(0, never, 0),
                F.pad(bias * _NAT + _ZERO, (0, len(bias) % 2)).index_fill_(0, never, 0),
            )
            for weight, bias in self._exact
        ]

    def likely(self, readouts: Sequence[Tensor], window: float) -> Likely | None:
        """At least those within about `window` nats of a member's best; None if it cannot tell."""
        count, reach = readouts[0].size(0), math.ceil(max(window, _LEAST_WINDOW) * _NAT)
        for readout in readouts:
            refuse_nan(readout.sum())
        tables = [
            layer(with_round_rows(readout))[:count]
            for layer, readout in zip(self._rough, readouts, strict=True)
        ]
        floors = [table.amax(1, True).int().sub_(reach).clamp_(0, _HIGHEST) for table in tables]
        near = (t.numpy() > floor.byte().numpy() for t, floor in zip(tables, floors, strict=True))
        places = functools.reduce(np.logical_or, near).ravel().nonzero()[0]
        if places.size > _MOST_A_ROW * count:
            return None
        rows, words = map(torch.from_numpy, np.divmod(places, tables[0].size(1)))
        probabilities = torch.zeros(places.size)
        for table, readout, (weight, bias) in zip(tables, readouts, self._exact, strict=True):
            products = weight.index_select(0, words).mul_(readout.index_select(0, rows))
            exact = products.sum(1).add_(bias.index_select(0, words)).exp_()
            table.numpy().put(places, 0)
            totals = _sums_of_exponentials(table).index_add_(0, rows, exact)
            if not math.isfinite(totals.max()):
                return None
            probabilities.addcdiv_(exact, totals.index_select(0, rows), value=1 / len(tables))
        return Likely(rows.numpy(), words.numpy(), probabilities.log_().numpy())


def _sums_of_exponentials(table: Tensor) -> Tensor:
    """Bytes (rows, even width) -> (rows,). The table is spoilt."""
    pairs = table.view(torch.int16)
    uppers = pairs.bitwise_and(-256).view(torch.half)
    return uppers.add_(pairs.mul_(256).view(torch.half)).sum(1).float().mul_(_UNIT)
