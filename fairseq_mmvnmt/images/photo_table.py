"""Photographs as a table of vectors and one of patches, each extracted when it is first read."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import sha256
from fairseq_mmvnmt.images.tables import Rows, Vectors

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.extractor import Extractor
    from fairseq_mmvnmt.images.photos import Photo


class PhotoTable:
    path = Path("The photographs' extractor")
    dtype: np.dtype[Any] = np.dtype(np.float32)

    def __init__(
        self, photos: Sequence["Photo"], extractor: Callable[[], "Extractor"], patches: int = 0
    ) -> None:
        """The `extractor` takes seconds to make, so that waits until it is needed."""
        self._photos, self._make_extractor = photos, extractor
        self._vectors: dict[int, Vectors] = {}
        self.patches = _PhotoPatches(photos, extractor, math.isqrt(patches)) if patches else None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._photos), self._extract.width

    @property
    def preprocessing(self) -> str:
        return self._extract.preprocessing

    @cached_property
    def _extract(self) -> "Extractor":
        return self._make_extractor()

    def fingerprint(self, row: int) -> str:
        photo = self._photos[row]
        assert isinstance(photo, Path)
        return sha256(photo)

    def read(self, rows: Rows) -> Vectors:
        new = [row for row in rows.tolist() if row not in self._vectors]
        for start in range(0, len(new), self._extract.batch_size):
            batch = new[start : start + self._extract.batch_size]
            results = self._features([self._photos[row] for row in batch])
            for row, result in zip(batch, results, strict=True):
                if isinstance(result, InputError):
                    raise result
                self._vectors[row] = result
        return np.stack([self._vectors[row] for row in rows.tolist()])

    def _features(self, photos: Sequence[Any]) -> list[Vectors | InputError]:
        return self._extract(photos)


class _PhotoPatches(PhotoTable):
    dtype = np.dtype(np.float16)

    def __init__(
        self, photos: Sequence["Photo"], extractor: Callable[[], "Extractor"], side: int
    ) -> None:
        super().__init__(photos, extractor)
        self._side = side

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._photos), *self._extract.patch_shape(self._side)

    def _features(self, photos: Sequence[Any]) -> list[Vectors | InputError]:
        found = self._extract.with_patches(photos, self._side)
        return [one if isinstance(one, InputError) else one[1] for one in found]
