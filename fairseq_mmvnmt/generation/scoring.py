"""Forced scoring that decodes each distinct prefix of a source's translations once."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import Ensemble, join_blocks, refuse_nan
from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.modules.kernels import rows_at_once
from fairseq_mmvnmt.text.vocabulary import PAD

_MOST_IN_A_GROUP = 8

Indices = NDArray[np.int64]


def score_translations(
    ensemble: Ensemble, memories: Sequence[Memory], sources: Tensor, targets: Tensor
) -> Tensor:
    """log p of each token of `targets` (translations, length), with 0 at its right padding.

    Translation i is of sentence `sources[i]` in the members' `memories`.
    """
    device = targets.device
    tokens, sentence = targets.cpu().numpy(), sources.cpu().numpy()
    scores = torch.zeros(targets.shape, device=device)
    row = sentence.copy()  # where each translation's state is in `states`
    states = ensemble.initial_states(memories)

    def tensor(indices: Indices) -> Tensor:
        return torch.from_numpy(indices).to(device, non_blocking=True)

    for step in range(tokens.shape[1]):
        live = np.flatnonzero(tokens[:, step] != PAD)
        if live.size == 0:
            break
        last_word = tokens[live, step - 1] if step else 0
        _, first, prefix = np.unique(
            row[live] * ensemble.width + last_word, return_index=True, return_inverse=True
        )
        examples = live[first]  # one translation for each distinct prefix
        slots, grid = _group_by_sentence(sentence[examples])
        grid = examples[grid]
        parents = tensor(row[grid])
        words = tensor(tokens[grid, step - 1])
        owners = tensor(sentence[grid[:, 0]])
        row[live] = slots[prefix]

        at_once = max(1, rows_at_once(ensemble.width, device) // grid.shape[1])
        chunks = []
        for start in range(0, grid.shape[0], at_once):
            now = slice(start, start + at_once)
            advanced, log_probs = ensemble.step(
                [memory.reorder(owners[now]) for memory in memories],
                words[now].flatten() if step else None,
                [state.reorder(parents[now].flatten()) for state in states],
            )
            chunks.append(advanced)
            local = row[live] - start * grid.shape[1]
            here = (local >= 0) & (local < log_probs.size(0))
            picked = log_probs[tensor(local[here]), tensor(tokens[live[here], step])]
            scores[tensor(live[here]), step] = picked.float()
        states = join_blocks(chunks)
    refuse_nan(scores)
    return scores


def _group_by_sentence(sentences: Indices) -> tuple[Indices, Indices]:
    """Lay sorted items out in a grid whose every row belongs to one sentence.

    A row shares one copy of the sentence's memory. Returns each item's flat place, and the
    grid of items, in which spare places repeat the item before.
    """
    _, starts, counts = np.unique(sentences, return_index=True, return_counts=True)
    width = min(_MOST_IN_A_GROUP, max(1, len(sentences) // len(counts) // 3))
    padded = -(-counts // width) * width
    items = np.arange(len(sentences))
    slots = items + np.repeat(np.cumsum(padded) - padded - starts, counts)
    grid = np.zeros(padded.sum(), np.int64)
    grid[slots] = items
    return slots, np.maximum.accumulate(grid).reshape(-1, width)
