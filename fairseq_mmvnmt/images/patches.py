"""A vector for each part of an image, beside the one for the whole of it.

A table of vectors may have an attribute `patches`: a second table with the same rows, of shape
(images, patches, width). A grid's patches run row by row, after any class token.
"""

import math
from collections.abc import Sequence

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.tables import Table, Vectors

FULL_GRID = 0  # as the side of a grid to keep: every patch, with no pooling


def patches_of(table: Table) -> Table | None:
    return getattr(table, "patches", None)


def required_patches(table: Table) -> Table:
    if (patches := patches_of(table)) is None:
        raise InputError(
            f"{table.path} has one vector for each image, but the model reads patches. "
            "`mmvnmt features` keeps them with --patches."
        )
    return patches


def common_patch_shape(tables: Sequence[Table]) -> tuple[int, ...] | None:
    """(patches, width), or None if the first table has none, whatever the others have."""
    shapes = [patches.shape[1:] if patches else None for patches in map(patches_of, tables)]
    for table, shape in zip(tables, shapes, strict=True):
        if shapes[0] and shape != shapes[0]:
            own = f"patches of shape {shape}" if shape else "no patches"
            raise InputError(
                f"{table.path} has {own}, but {tables[0].path} has patches of shape {shapes[0]}. "
                "Make both with the same --patches and --grid."
            )
    return shapes[0]


def smaller_grid(patches: Vectors, side: int, origin: object) -> Vectors:
    """(images, patches, width) -> (images, side², width), averaged, with no class token."""
    if side == FULL_GRID:
        return patches
    images, count, width = patches.shape
    if count - (own := math.isqrt(count)) ** 2 > 1:
        raise InputError(f"{origin} has {count:,} patches, which are no square grid to pool.")
    if side > own:
        raise InputError(f"{origin} has a grid of {own} by {own}, too few for {side} by {side}.")
    import torch  # late, as reading a store needs none

    grid = np.array(patches[:, -own * own :], np.float32).reshape(images, own, own, width)
    pooled = torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(grid).movedim(3, 1), side)
    return pooled.flatten(2).mT.numpy()
