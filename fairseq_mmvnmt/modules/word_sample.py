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
    log_weights: Tensor  # (sampled,) -log of each one's chance

    @staticmethod
    def draw(chances: Tensor, targets: Tensor) -> "WordSample":
        """The batch's own `targets` are always in it."""
        chances = chances.index_fill(0, targets, 1)
        words = (torch.rand_like(chances) < chances).nonzero()[:, 0]
        return WordSample(words, -chances[words].log())

    def narrowed(self, weight: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        """The same three for the sample alone. Its Σ exp(logit) is unbiased for the whole's."""
        return (
            weight.index_select(0, self.words),
            bias.index_select(0, self.words) + self.log_weights.to(bias.dtype),
            torch.searchsorted(self.words, targets),
        )
