"""One or more decoders made ready for many steps, and their joint next-word distribution."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.cgru import Memory
from fairseq_mmvnmt.modules.decoder import Decoder
from fairseq_mmvnmt.modules.kernels import at_least_float32, prepacked, product

GROUPS = 128  # the vocabulary is padded to a multiple of this, for `top_k.best_candidates`


class Ensemble:
    """Serves one batch, of which each member has its own memory, in that memory's precision."""

    def __init__(
        self, decoders: Sequence[Decoder], memories: Sequence[Memory], temperature: float = 1
    ) -> None:
        self.decoders = decoders
        self.memories = memories
        self.temperature = temperature
        vocabulary = decoders[0].word_bias.size(0)
        extra = -vocabulary % GROUPS
        self.width = vocabulary + extra
        dtype = memories[0].initial.dtype
        self._steps = []
        self._softmax_layers = []
        for decoder in decoders:
            step = decoder.step_weights(dtype)
            self._steps.append(
                step._replace(first=prepacked(step.first), second=prepacked(step.second))
            )
            weight = prepacked(F.pad(decoder.embedding.weight.to(dtype), (0, 0, 0, extra)))
            bias = F.pad(decoder.output_bias.to(dtype), (0, extra), value=-math.inf)
            self._softmax_layers.append((weight, bias))

    def advance(
        self, memories: Sequence[Memory], words: Tensor | None, states: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each member's next states (rows, hidden) and readouts (rows, embed)."""
        members = zip(self.decoders, self._steps, memories, states, strict=True)
        done = [
            decoder.advance(step, memory, words, state) for decoder, step, memory, state in members
        ]
        return [member.state for member in done], [member.readout for member in done]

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
        total[:, self.decoders[0].word_bias.size(0) :] = -math.inf
        return total

    def _logits(self, member: int, readouts: Sequence[Tensor]) -> Tensor:
        logits = at_least_float32(product(readouts[member], *self._softmax_layers[member]))
        return logits if self.temperature == 1 else logits.div_(self.temperature)


def refuse_nan(scores: Tensor) -> None:
    if scores.isnan().any():
        raise InputError("The model's scores are NaN: its weights or its input have overflowed.")
