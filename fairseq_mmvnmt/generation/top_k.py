"""The best continuations of a sentence's beams, without sorting beams × vocabulary scores."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import GROUPS


def best_candidates(log_probs: Tensor, so_far: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The top `count` of so_far (batch, beams) + log_probs (batch × beams, width).

    Returns their scores and their places, beam × width + word, each (batch, count), best
    first. Words are dealt into groups. Every winner lies in one of the `count` groups with
    the highest maximum, so only those are searched, and the result is exact.
    """
    batch, beams = so_far.shape
    width = log_probs.size(1)
    maxima = log_probs.view(batch, beams, -1, GROUPS).amax(2).add_(so_far.unsqueeze(2))
    groups = maxima.view(batch, -1).topk(min(count, beams * GROUPS), sorted=False).indices
    beam = groups // GROUPS
    members = torch.arange(0, width, GROUPS, device=groups.device)
    places = (groups.add(beam, alpha=width - GROUPS).unsqueeze(2) + members).view(batch, -1)
    scores = log_probs.view(batch, -1).gather(1, places)
    scores.view(batch, groups.size(1), -1).add_(so_far.gather(1, beam).unsqueeze(2))
    if (lacking := count - scores.size(1)) > 0:  # a beam wider than the vocabulary
        scores, places = F.pad(scores, (0, lacking), value=-math.inf), F.pad(places, (0, lacking))
    best = scores.topk(count)
    return best.values, places.gather(1, best.indices)
