"""Attention needs a padded grid of sentences. Every other layer works on real tokens alone."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fairseq_mmvnmt.modules.packing import Packing, keeps_padding, unpack


@dataclass(frozen=True)
class Grid:
    shape: torch.Size  # (batch, length)
    places: Tensor  # (rows,) each row's place in the flattened grid
    positions: Tensor  # (rows,) and in its sentence, from 0

    @staticmethod
    def of(real: Tensor) -> "Grid":
        """`real` (batch, length) marks tokens; padding may be on either side."""
        if keeps_padding(real):
            places = torch.arange(real.numel(), device=real.device)
            positions = (real.cumsum(1).flatten() - 1).clamp_(min=0)
            return _WholeGrid(real.shape, places, positions, by_step=False)
        places = real.flatten().nonzero()[:, 0]
        return Grid(real.shape, places, real.cumsum(1).flatten()[places] - 1)

    @staticmethod
    def of_packing(packing: Packing) -> "Grid":
        """For its rows as they are, with sentences in its order and padded on the right."""
        batch, length = packing.sizes[0], len(packing.sizes)
        if packing.sizes[-1] == batch:
            rows = torch.arange(batch * length, device=packing.order.device)
            step, shape = rows // batch, torch.Size((batch, length))
            return _WholeGrid(shape, rows % batch * length + step, step, by_step=True)
        reached = torch.arange(batch) < torch.tensor(packing.sizes)[:, None]
        step, rank = reached.nonzero().to(packing.order.device, non_blocking=True).unbind(1)
        return Grid(torch.Size((batch, length)), rank * length + step, step)

    def padded(self, rows: Tensor) -> Tensor:
        """(rows, width) -> (batch, length, width), with zeros for padding."""
        return unpack(rows, self.places, self.shape)

    def rows(self, padded: Tensor) -> Tensor:
        """(batch, length, width) -> (rows, width)."""
        return _Rows.apply(padded, self)


@dataclass(frozen=True)
class _WholeGrid(Grid):
    """Every place has a row, so little needs to be moved."""

    by_step: bool  # whether a step's rows are adjacent, or a sentence's

    def padded(self, rows: Tensor) -> Tensor:
        if self.by_step:
            return rows.unflatten(0, (-1, self.shape[0])).transpose(0, 1)
        return rows.unflatten(0, self.shape)

    def rows(self, padded: Tensor) -> Tensor:
        return (padded.transpose(0, 1) if self.by_step else padded).flatten(0, 1)


class _Rows(torch.autograd.Function):
    """No place comes twice, so gradients are copied back, where `index_select` would add them."""

    @staticmethod
    def forward(ctx: Any, padded: Tensor, grid: Grid) -> Tensor:
        ctx.grid = grid
        return padded.flatten(0, 1).index_select(0, grid.places)

    @staticmethod
    def backward(ctx: Any, d_rows: Tensor) -> tuple[Tensor, None]:
        return ctx.grid.padded(d_rows), None
