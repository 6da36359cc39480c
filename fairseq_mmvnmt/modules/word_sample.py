"""A sample of the vocabulary that stands for all of it in one update's softmax.

Most words are rare, and in a joint vocabulary many never occur in a target. Scoring them all
takes a third of a small model's update.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_COMMON = 1e-4  # the share of all target tokens from which a word is always scored
_LEAST_CHANCE = 1 / 8


def chances_from(counts: Tensor) -> Tensor:
    """That each word is scored, from how often it occurs in training targets: (vocabulary,)."""
    return (counts / (counts.sum() * _COMMON)).clamp(_LEAST_CHANCE, 1)


class WordSample(NamedTuple):
    words: Tensor  # (sampled,) in ascending order
    stands_for: Tensor  # (sampled,) how many words each does: one over its chance

    def narrowed(self, weight: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        """The same three for the sample alone."""
        rows = (part.index_select(0, self.words) for part in (weight, bias))
        return *rows, torch.searchsorted(self.words, targets)


class WordLottery(NamedTuple):
    chances: Tensor  # (vocabulary,)
    seed: int  # an update's batches share it, however ranks divide them

    def draw(self, targets: Tensor) -> WordSample:
        """The batch's own `targets` are always in it."""
        chances = self.chances.to(targets.device).index_fill(0, targets, 1)
        lots = torch.rand(chances.shape, generator=torch.Generator().manual_seed(self.seed))
        words = (lots.to(targets.device) < chances).nonzero()[:, 0]
        return WordSample(words, 1 / chances[words])
