"""One or more backbones made ready for many steps, and their joint next-word distribution."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.backbone import Backbone, Memory, State
from fairseq_mmvnmt.modules.kernels import (
    at_least_float32,
    prepacked,
    product,
    rows_at_once,
    without_autocast,
    working_precision,
)

GROUPS = 128  # the vocabulary is padded to a multiple of this, for `top_k.best_candidates`
_ROWS_A_THREAD = 256  # whose scores for every word stay in a processor's cache


class Ensemble:
    """Holds the weights as they are now, in the precision that is asked for now."""

    @torch.no_grad()
    def __init__(self, backbones: Sequence[Backbone], temperature: float = 1) -> None:
        self.backbones, self._temperature = backbones, temperature
        dtype = working_precision(backbones[0])
        layers = [backbone.softmax_layer() for backbone in backbones]
        self._vocabulary, self.device = layers[0][1].size(0), layers[0][1].device
        extra = -self._vocabulary % GROUPS
        self.width = self._vocabulary + extra
        self.rows_at_once = rows_at_once(self.width, self.device)
        if self.device.type == "cpu":
            self.rows_at_once = min(self.rows_at_once, _ROWS_A_THREAD * torch.get_num_threads())
        self._steps = [backbone.step_function(dtype) for backbone in backbones]
        self._softmax_layers = [
            (
                prepacked(F.pad(weight.to(dtype), (0, 0, 0, extra))),
                F.pad(bias.to(dtype), (0, extra), value=-math.inf),
            )
            for weight, bias in layers
        ]

    def initial_states(self, memories: Sequence[Memory]) -> list[State]:
        return [b.initial_state(m) for b, m in zip(self.backbones, memories, strict=True)]

    def advance(
        self, memories: Sequence[Memory], words: Tensor | None, states: Sequence[State]
    ) -> tuple[list[State], list[Tensor]]:
        """Each member's next state, and its readout. Autocast must be off."""
        members = zip(self._steps, memories, states, strict=True)
        done = [step(memory, words, state) for step, memory, state in members]
        return [state for state, _ in done], [decoded.readout for _, decoded in done]

    def step(
        self, memories: Sequence[Memory], words: Tensor | None, states: Sequence[State]
    ) -> tuple[list[State], Tensor]:
        with without_autocast(self.device):
            advanced, readouts = self.advance(memories, words, states)
            return advanced, self.log_probs(readouts)

    def log_probs(self, readouts: Sequence[Tensor]) -> Tensor:
        """The log of the members' mean probability: (rows, width), -inf past the vocabulary."""
        total = self._logits(0, readouts)
        if len(readouts) == 1:
            return torch.log_softmax(total, 1, out=total)
        torch.softmax(total, 1, out=total)
        for member in range(1, len(readouts)):
            logits = self._logits(member, readouts)
            total += torch.softmax(logits, 1, out=logits)
        # A forced word must keep a finite score even if its probability underflows.
        total.div_(len(readouts)).clamp_(min=torch.finfo(total.dtype).tiny).log_()
        total[:, self._vocabulary :] = -math.inf
        return total

    def _logits(self, member: int, readouts: Sequence[Tensor]) -> Tensor:
        logits = at_least_float32(product(readouts[member], *self._softmax_layers[member]))
        return logits if self._temperature == 1 else logits.div_(self._temperature)


def join_blocks(blocks: Sequence[Sequence[State]]) -> list[State]:
    """Each member's state, from those of successive blocks of hypotheses."""
    return [first.followed_by(others) for first, *others in zip(*blocks, strict=True)]


def refuse_nan(scores: Tensor) -> None:
    if scores.isnan().any():
        raise InputError("The model's scores are NaN: its weights or its input have overflowed.")
