"""Sentence pairs whose images follow them through filtering, sorting and batching."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset, LanguagePairDataset, data_utils

from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.tables import NO_IMAGE, Rows
from fairseq_mmvnmt.modules.image import ImageBatch


class MultimodalDataset(BaseWrapperDataset):
    """Looks images up by the ids of a finished batch, after fairseq's last reordering."""

    def __init__(
        self,
        pairs: LanguagePairDataset,
        images: SentenceImages | None = None,
        modes: Collection[str] = (),
        seed: int = 1,
        keep_sources_together: bool = False,
    ) -> None:
        super().__init__(pairs)
        self.src, self.tgt = pairs.src, pairs.tgt
        self.images = images
        self.modes, self._seed = modes, seed
        self.keep_sources_together = keep_sources_together
        self._shuffled = images.shuffled_rows(seed) if images and "shuffled" in modes else None

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch: dict[str, Any] = self.dataset.collater(samples)
        if batch and self.images is not None:
            batch["net_input"]["images"] = self._image_batch(self.images, batch["id"])
        return batch

    def _image_batch(self, images: SentenceImages, ids: torch.Tensor) -> ImageBatch:
        rows = torch.from_numpy(images.rows[ids.numpy()])
        batch = ImageBatch(
            present=rows != NO_IMAGE, ids=ids, identity=ids if "noise" in self.modes else rows
        )
        if "real" in self.modes:
            batch["real"] = torch.from_numpy(images.read(rows.numpy()))
        if self._shuffled is not None:
            batch["shuffled"] = torch.from_numpy(images.read(self._shuffled[ids.numpy()]))
        return batch

    def ordered_indices(self) -> Rows:
        if self.keep_sources_together:  # an n-best list's lines then share their batch
            return np.argsort(self.dataset.src_sizes, kind="stable")
        # fairseq-fixed seeds this with the epoch at which the process starts, so a resumed run
        # would get other batches. This is its seed for a fresh run.
        with data_utils.numpy_seed(self._seed + 1):
            return self.dataset.ordered_indices()

    def filter_indices_by_size(self, indices: Rows, max_sizes: Any) -> tuple[Rows, list[int]]:
        return self.dataset.filter_indices_by_size(indices, max_sizes)

    def batch_by_size(self, indices: Rows, *args: Any, **kwargs: Any) -> list[Rows]:
        """Puts back the last batch, which fairseq-fixed drops unless its size is a multiple."""
        batches = list(self.dataset.batch_by_size(indices, *args, **kwargs))
        if len(dropped := indices[sum(map(len, batches)) :]):
            batches.append(dropped)
        return batches
