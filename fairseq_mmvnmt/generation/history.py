"""A search's candidates as a tree of back-pointers, read out once at the end."""

from typing import NamedTuple

import torch
from torch import Tensor


class Hypothesis(NamedTuple):
    tokens: Tensor  # (length,) with the end of sentence
    score: Tensor  # () the total, divided by length ** length_penalty
    positional_scores: Tensor  # (length,) in nats


class Candidates(NamedTuple):
    """One step's nodes. Each field is (live sentences, candidates)."""

    sentences: Tensor
    words: Tensor
    scores: Tensor  # totals so far
    parents: Tensor  # the number of the node before; -1 at the first step
    finished: Tensor  # whether the node ends a hypothesis


class History:
    def __init__(self) -> None:
        self._steps: list[Candidates] = []
        self._nodes = 0

    def add(self, candidates: Candidates, kept: Tensor) -> Tensor:
        """Record a step, and return the node numbers of the columns `kept` (live, beams)."""
        self._steps.append(candidates)
        first = self._nodes
        self._nodes += candidates.words.numel()
        rows = torch.arange(first, self._nodes, candidates.words.size(1), device=kept.device)
        return kept + rows.unsqueeze(1)

    def hypotheses(self, batch: int, beam: int, length_penalty: float) -> list[list[Hypothesis]]:
        """Each sentence's first `beam` finished hypotheses, best first."""
        tree = Candidates(
            *(
                torch.cat([step.flatten() for step in field]).cpu()
                for field in zip(*self._steps, strict=True)
            )
        )
        ends = tree.finished.nonzero()[:, 0]
        backwards = [ends]
        for _ in self._steps[1:]:
            backwards.append(tree.parents[backwards[-1].clamp(min=0)])
        paths = torch.stack(backwards[::-1], 1)  # (hypotheses, steps), -1 before the start
        real = paths >= 0
        lengths = real.sum(1)
        totals = tree.scores[paths].masked_fill_(~real, 0)
        positional = totals.diff(prepend=totals.new_zeros(totals.size(0), 1))
        scores = tree.scores[ends] / lengths**length_penalty

        sizes = lengths.tolist()
        found = map(
            Hypothesis,
            tree.words[paths[real]].split(sizes),
            scores.unbind(),
            positional[real].split(sizes),
        )
        ranked: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(batch)]
        for sentence, score, hypothesis in zip(
            tree.sentences[ends].tolist(), scores.tolist(), found, strict=True
        ):
            ranked[sentence].append((score, hypothesis))
        return [
            [hypothesis for _, hypothesis in sorted(pairs[:beam], key=lambda pair: -pair[0])]
            for pairs in ranked
        ]
