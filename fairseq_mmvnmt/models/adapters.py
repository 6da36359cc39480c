"""The encoder and decoder interfaces through which fairseq's own generator sees a model.

Neither owns a weight: a `Model` is no torch module, so holding one registers nothing.
"""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.modules.kernels import affine, without_autocast, working_precision
from fairseq_mmvnmt.portable.batches import ImageBatch
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.text.vocabulary import PAD

_MAX_POSITIONS = 100_000  # the task sets the real limit


@dataclass(frozen=True)
class EncoderOutput:
    """A mask shortens the source and an image may lengthen it, but fairseq aligns with its own."""

    memory: Memory
    columns: Tensor  # (batch, source): where each of fairseq's tokens is in the memory
    read: Tensor  # (batch, source): False for those that are not in it

    def on_source(self, attention: Tensor) -> Tensor:
        """(batch, steps, memory's length) -> (batch, steps, source)."""
        columns = self.columns.unsqueeze(1).expand(-1, attention.size(1), -1)
        return attention.gather(2, columns) * self.read.unsqueeze(1)


class EncoderAdapter(FairseqEncoder):
    def __init__(self, dictionary: Dictionary, model: Model, conditions: Conditions) -> None:
        super().__init__(dictionary)
        self._model, self._conditions = model, conditions

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Any = None,
        images: ImageBatch | None = None,
        conditions: Conditions | None = None,
    ) -> EncoderOutput:
        conditions = conditions or self._conditions
        memory = self._model.read(src_tokens, images, conditions)
        read = self._model.masked_in_place(src_tokens, conditions).ne(PAD)
        last = memory.real.cumsum(1).argmax(1, keepdim=True)
        later = read.sum(1, keepdim=True) - read.cumsum(1)
        return EncoderOutput(memory, (last - later).clamp_(min=0), read)

    def reorder_encoder_out(self, encoder_out: EncoderOutput, new_order: Tensor) -> EncoderOutput:
        memory = encoder_out.memory.reorder(new_order)
        return EncoderOutput(memory, encoder_out.columns[new_order], encoder_out.read[new_order])

    def max_positions(self) -> int:
        return _MAX_POSITIONS


class DecoderAdapter(FairseqIncrementalDecoder):
    def __init__(self, dictionary: Dictionary, model: Model) -> None:
        super().__init__(dictionary)
        self._model = model

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOutput,
        incremental_state: dict[str, Any] | None = None,
    ) -> tuple[Tensor, dict[str, list[Tensor]]]:
        """Logits (batch, length, vocabulary), and attention; length is 1 when incremental."""
        if incremental_state is None:
            logits, attention = self._model.network.decode(prev_output_tokens, encoder_out.memory)
        else:
            logits, attention = self._step(
                prev_output_tokens, encoder_out.memory, incremental_state
            )
        if not self.training:  # fairseq's search would turn NaN into -inf and carry on
            refuse_nan(logits[:, :, 0])
        return logits, {"attn": [encoder_out.on_source(attention)]}

    def _step(
        self, previous: Tensor, memory: Memory, states: dict[str, Any]
    ) -> tuple[Tensor, Tensor]:
        backbone, cache = self._model.backbone, self.get_incremental_state(states, "")
        words = None if cache is None else previous[:, -1]
        dtype = working_precision(backbone)
        with without_autocast(previous.device):
            if cache is None:
                cache = {
                    "state": backbone.initial_state(memory),
                    "step": backbone.step_function(dtype),
                }
                self.set_incremental_state(states, "", cache)
            cache["state"], (readout, attention) = cache["step"](memory, words, cache["state"])
            return affine(readout, *backbone.softmax_layer()).unsqueeze(1), attention.unsqueeze(1)

    def reorder_incremental_state(
        self, incremental_state: dict[str, Any], new_order: Tensor
    ) -> None:
        if cache := self.get_incremental_state(incremental_state, ""):
            cache["state"] = cache["state"].reorder(new_order)

    def max_positions(self) -> int:
        return _MAX_POSITIONS
