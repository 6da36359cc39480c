"""Sentences that are already tokens, and working through them in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.images.sentences import ServedImages
from fairseq_mmvnmt.portable.batches import ImageBatch, image_batch, padded

Result = TypeVar("Result")
Progress = Callable[[float], object]  # is told what share of the sentences each batch was

BATCH_TOKENS = 4000


def at_once(device: torch.device) -> int:
    """How many times a CPU's share of sentences. A GPU's step takes as long for few as for many."""
    return 8 if device.type == "cuda" else 1


class Batch(NamedTuple):
    source: Tensor  # (batch, length), padded on the left
    images: ImageBatch | None
    target: Tensor  # (batch, length), padded on the right; no columns if there are no targets
    z: Tensor | None = None  # (batch, latent), in place of the prior's


@dataclass(frozen=True)
class Examples:
    sources: Sequence[Tokens]
    images: ServedImages | None = None
    targets: Sequence[Tokens] | None = None
    progress: Progress | None = None
    z: Tensor | None = None  # (sentences, latent), in place of the prior's

    @torch.no_grad()
    def map_batches(
        self,
        work: Callable[[Batch], Iterable[Result]],
        device: torch.device,
        max_tokens: int = BATCH_TOKENS,
    ) -> list[Result]:
        """`work` gives a result for each sentence of a batch. They come back in input order."""
        results: dict[int, Result] = {}
        if not (self.images and self.images.have_patches):  # which would fill a GPU
            max_tokens *= at_once(device)
        for group in self._groups(max_tokens):
            batch = Batch(
                padded([self.sources[i] for i in group], "left").to(device),
                image_batch(self.images.select(group), device) if self.images else None,
                padded([self.targets[i] if self.targets else [] for i in group], "right").to(
                    device
                ),
                None if self.z is None else self.z[group].to(device),
            )
            results.update(zip(group, work(batch), strict=True))
            if self.progress:
                self.progress(len(group) / len(self.sources))
        return [results[i] for i in range(len(results))]

    def _groups(self, max_tokens: int) -> Iterator[list[int]]:
        """By source length alone, so that the candidates of one source share their batch."""
        group: list[int] = []
        longest = 0
        for i in sorted(range(len(self.sources)), key=lambda i: len(self.sources[i])):
            length = max(len(self.sources[i]), len(self.targets[i]) if self.targets else 0)
            if group and (len(group) + 1) * max(longest, length) > max_tokens:
                yield group
                group, longest = [], 0
            group.append(i)
            longest = max(longest, length)
        if group:
            yield group
