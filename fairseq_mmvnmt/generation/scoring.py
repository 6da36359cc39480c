"""Forced scoring that decodes each distinct prefix of a source's translations once."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import Ensemble, join_blocks, refuse_nan
from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.text.vocabulary import PAD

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
    memories = [memory.for_search() for memory in memories]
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
        examples = live[first]  # one translation for each distinct prefix, in their sources' order
        parents, owners = tensor(row[examples]), tensor(sentence[examples])
        words = tensor(tokens[examples, step - 1])
        row[live] = prefix

        chunks = []
        for start in range(0, examples.size, ensemble.rows_at_once):
            now = slice(start, start + ensemble.rows_at_once)
            advanced, log_probs = ensemble.step(
                [memory.for_rows(owners[now]) for memory in memories],
                words[now] if step else None,
                [state.reorder(parents[now]) for state in states],
            )
            chunks.append(advanced)
            here = live[(prefix >= now.start) & (prefix < now.stop)]
            picked = log_probs[tensor(row[here] - start), tensor(tokens[here, step])]
            scores[tensor(here), step] = picked.float()
        states = join_blocks(chunks)
    refuse_nan(scores)
    return scores
