"""Beam search for the best translation alone, which drops hypotheses that have fallen far behind.

How many are left is known only on the host, so this suits a CPU. With wide enough margins it finds
what `beam_search` ranks first.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fairseq_mmvnmt.generation.beam_search import SearchOptions, constrain
from fairseq_mmvnmt.generation.ensemble import Ensemble, join_blocks
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.likely_words import Likely, RoughSoftmax, likely_among
from fairseq_mmvnmt.generation.survivors import Record, Scores, Survivors
from fairseq_mmvnmt.modules.backbone import Backbone, Memory, State
from fairseq_mmvnmt.modules.narrow_weights import ByteLayer

_USUAL_LENGTH = 20  # subwords
_LONGEST = 80  # subwords, past which a beam stays full of near ties and nothing is gained
_WORTH_ROUNDING = 32  # rows, below which the 8-bit product's start-up costs more than it saves


def suits_pruning(options: SearchOptions, source_length: int) -> bool:
    """With another length penalty, how far behind a hypothesis is says little."""
    return 0 <= options.length_penalty <= 1 and source_length <= _LONGEST


def margins_for(beam: int, source_lengths: Tensor) -> Scores:
    """In nats. A winner may have been further behind in a wider beam, or in a longer sentence."""
    longer = np.maximum(source_lengths.numpy() / _USUAL_LENGTH, 1)
    return (2.3 + 0.6 * math.log(beam) + np.log(longer)).astype(np.float32)


class PrunedSearch:
    """Holds the weights as they are now."""

    def __init__(self, backbones: Sequence[Backbone]) -> None:
        self._ensemble = Ensemble(backbones)

    @torch.inference_mode()
    def __call__(
        self, memories: Sequence[Memory], options: SearchOptions, margins: Scores
    ) -> list[Hypothesis]:
        """A hypothesis is dropped once it is its sentence's margin behind the best, in nats."""
        batch, margin = len(margins), float(margins.max())
        memories = [memory.for_search() for memory in memories]
        states, sentences = self._ensemble.initial_states(memories), np.arange(batch)
        live = Survivors(sentences, sentences, sentences, np.zeros(batch, np.float32))
        record = Record(batch, options.beam)
        for step in range(options.max_length + 1):
            if batch == 1:  # whose hypotheses all share its memory as it is
                words = torch.from_numpy(live.words) if step else None
                states, readouts = self._ensemble.advance(memories, words, states)
                likely = self._likely(readouts, step, options, margin)
            else:
                states, likely = self._in_blocks(memories, states, live, step, options, margin)
            # A finished translation competes with the total that its score would have by now.
            scale = (step + 1) ** options.length_penalty
            live = record.add(live.continued(likely, record.best_scores * scale, margins), scale)
            if live.words.size == 0:
                break
            parents = torch.from_numpy(live.parents)
            states = [state.reorder(parents) for state in states]
        return list(map(record.best, range(batch)))

    def _in_blocks(
        self,
        memories: Sequence[Memory],
        states: list[State],
        live: Survivors,
        step: int,
        options: SearchOptions,
        margin: float,
    ) -> tuple[list[State], Likely]:
        """Advance every hypothesis, and find what may follow it."""
        count, at_once = live.words.size, self._ensemble.rows_at_once
        advanced, found = [], []
        for start in range(0, count, at_once):
            stop = start + at_once
            sentences = torch.from_numpy(live.sentences[start:stop])
            block, readouts = self._ensemble.advance(
                [memory.for_rows(sentences) for memory in memories],
                torch.from_numpy(live.words[start:stop]) if step else None,
                [state.between(start, stop) for state in states],
            )
            likely = self._likely(readouts, step, options, margin)
            advanced.append(block)
            found.append(likely._replace(rows=likely.rows + start))
        return join_blocks(advanced), Likely(*map(np.concatenate, zip(*found, strict=True)))

    def _likely(
        self, readouts: Sequence[Tensor], step: int, options: SearchOptions, margin: float
    ) -> Likely:
        free = options.min_length <= step < options.max_length and not options.unk_penalty
        rough = self._rough if free and readouts[0].size(0) >= _WORTH_ROUNDING else None
        if rough and (likely := rough.likely(readouts, margin)):
            return likely
        log_probs = self._ensemble.log_probs(readouts)
        constrain(log_probs, step, None, options)
        return likely_among(log_probs, margin, 2 * options.beam)

    @cached_property
    def _rough(self) -> RoughSoftmax | None:
        layers = [backbone.softmax_layer() for backbone in self._ensemble.backbones]
        return RoughSoftmax(layers) if ByteLayer.is_available() else None
