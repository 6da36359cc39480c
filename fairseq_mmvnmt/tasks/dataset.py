"""Sentence pairs whose images follow them through filtering, sorting and batching."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import BaseWrapperDataset, LanguagePairDataset, data_utils

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import ServedImages
from fairseq_mmvnmt.images.tables import Rows
from fairseq_mmvnmt.portable.batches import image_batch

_SHUFFLE_SEED = 1  # the same for every run, so that their figures can be compared
_KEPT_TOKENS = 8_000_000  # of targets, in batches that take about 250 MB


class Numbers(tuple[int, ...]):
    """Of the pairs in one batch."""


class MultimodalDataset(BaseWrapperDataset):
    """Looks images up by the ids of a finished batch, after fairseq's last reordering."""

    def __init__(
        self,
        pairs: LanguagePairDataset,
        name: str,
        folder: Path | None = None,
        keep_sources_together: bool = False,
    ) -> None:
        super().__init__(pairs)
        self.src, self.tgt, self.name, self.folder = pairs.src, pairs.tgt, name, folder
        self.keep_sources_together = keep_sources_together
        self.images: ServedImages | None = None
        self.order_seed = 0  # breaks ties between sentences of one length
        self.keeps_batches = False
        self._kept: dict[Numbers, dict[str, Any]] = {}
        self._kept_tokens = 0

    def __getitems__(self, numbers: Iterable[int]) -> Numbers:
        """What torch's loader hands to `collater`, which then fetches only what it must."""
        return Numbers(map(int, numbers))

    def _text_batch(self, samples: list[dict[str, Any]] | Numbers) -> dict[str, Any]:
        """Every epoch has the same batches, and collating one takes longer than a GPU's update."""
        if not isinstance(samples, Numbers):
            batch: dict[str, Any] = self.dataset.collater(samples)
            return batch and batch | {"source_tokens": int(batch["net_input"]["src_lengths"].sum())}
        if (kept := self._kept.get(samples)) is None:
            kept = self._text_batch([self[number] for number in samples])
            if kept and self.keeps_batches and self._kept_tokens < _KEPT_TOKENS:
                self._kept[samples] = kept
                self._kept_tokens += kept["ntokens"]
        return utils.apply_to_sample(torch.clone, kept)

    def collater(self, samples: list[dict[str, Any]] | Numbers) -> dict[str, Any]:
        batch = self._text_batch(samples)
        if batch and self.images is not None:
            batch["net_input"]["images"] = image_batch(self.images.select(batch["id"].numpy()))
            batch["split"] = self.name
        return batch

    @cached_property
    def shuffled_images(self) -> ServedImages | None:
        """Another sentence's in place of each real one; None if there is no other."""
        assert self.images is not None
        real = self.images.by_mode["real"]
        if len(np.unique(real.rows[real.present])) < 2:
            return None
        return replace(self.images, by_mode={"real": real.shuffled(_SHUFFLE_SEED)})

    def ordered_indices(self) -> Rows:
        if self.keep_sources_together:  # an n-best list's lines then share their batch
            return np.argsort(self.dataset.src_sizes, kind="stable")
        with data_utils.numpy_seed(self.order_seed):
            return self.dataset.ordered_indices()

    def filter_indices_by_size(self, indices: Rows, max_sizes: Any) -> tuple[Rows, list[int]]:
        return self.dataset.filter_indices_by_size(indices, max_sizes)

    def batch_by_size(
        self, indices: Rows, max_tokens: int | None = None, *args: Any, **kwargs: Any
    ) -> list[Rows]:
        """Puts back the last batch, which fairseq-fixed drops unless its size is a multiple."""
        if max_tokens and len(indices):
            too_long = indices[self.dataset.num_tokens_vec(indices) > max_tokens]
            self.refuse_long_lines(too_long.tolist(), f"--max-tokens {max_tokens}")
        batches = list(self.dataset.batch_by_size(indices, max_tokens, *args, **kwargs))
        if len(dropped := indices[sum(map(len, batches)) :]):
            batches.append(dropped)
        return batches

    def refuse_long_lines(self, lines: list[int], limit: str) -> None:
        if lines:
            raise InputError(
                f"Line {min(lines) + 1:,} of {self.name} has {self.num_tokens(min(lines)):,} "
                f"tokens, which is more than {limit} allows. Shorten it, or raise the limit."
            )
