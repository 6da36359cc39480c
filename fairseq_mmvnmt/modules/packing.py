"""The real tokens of a padded batch, listed step by step, so that padding costs nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor

PADDED_DEVICES = {"cuda"}


def keeps_padding(tensor: Tensor) -> bool:
    """A GPU works on padding sooner than the host can learn where it is."""
    return tensor.device.type in PADDED_DEVICES


@dataclass(frozen=True)
class Packing:
    """Row r holds one token. Step t's rows are adjacent, longest sentence first."""

    sizes: list[int]  # how many sentences reach each step
    order: Tensor  # (batch,) the sentences, longest first
    forwards: Tensor  # (rows,) each row's place in the flattened (batch, length) grid
    backwards: Tensor  # (rows,) the same when each sentence is read from its end

    @staticmethod
    def of(real: Tensor) -> "Packing":
        """`real` (batch, length) marks tokens; padding may be on either side."""
        grid = real.cpu()
        lengths, order = grid.sum(1).sort(descending=True, stable=True)
        starts = order * grid.size(1) + grid.byte().argmax(1)[order]
        reached = torch.arange(int(lengths[0]))[:, None] < lengths
        step, rank = reached.nonzero(as_tuple=True)
        return Packing(
            sizes=reached.sum(1).tolist(),
            order=order.to(real.device),
            forwards=(starts[rank] + step).to(real.device),
            backwards=((starts + lengths - 1)[rank] - step).to(real.device),
        )

    @staticmethod
    def without_waiting(real: Tensor) -> "Packing":
        """Where the device `keeps_padding`, a sentence's rows go on through its padding, in the
        batch's own order. The caller must ignore what comes of those rows.
        """
        if not keeps_padding(real):
            return Packing.of(real)
        batch, length = real.shape
        order, step = (torch.arange(size, device=real.device) for size in real.shape)
        first = real.byte().argmax(1)
        forwards, backwards = (
            (order * length + places % length).flatten()
            for places in (first + step[:, None], first + real.sum(1) - 1 - step[:, None])
        )
        return Packing([batch] * length, order, forwards, backwards)


def unpack(rows: Tensor, places: Tensor, shape: torch.Size) -> Tensor:
    """(rows, width) -> (batch, length, width), with zeros for padding."""
    grid = rows.new_zeros(shape.numel(), rows.size(1))
    return grid.index_copy_(0, places, rows).view(*shape, -1)
