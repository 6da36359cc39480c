"""The real tokens of a padded batch, listed step by step, so that padding costs nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor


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


def unpack(rows: Tensor, places: Tensor, shape: torch.Size) -> Tensor:
    """(rows, width) -> (batch, length, width), with zeros for padding."""
    grid = rows.new_zeros(shape.numel(), rows.size(1))
    return grid.index_copy_(0, places, rows).view(*shape, -1)
