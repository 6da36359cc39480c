"""The encoder and decoder interfaces through which fairseq's own generator sees a network.

Both borrow the model's weights: they hold it in a tuple, which torch does not register.
"""

from typing import TYPE_CHECKING, Any

from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import refuse_nan
from fairseq_mmvnmt.modules.cgru import Memory
from fairseq_mmvnmt.modules.image import ImageBatch

if TYPE_CHECKING:
    from fairseq_mmvnmt.models.translation_model import TranslationModel

_MAX_POSITIONS = 100_000  # a GRU has no limit of its own; the task sets one


class EncoderAdapter(FairseqEncoder):
    def __init__(self, dictionary: Dictionary, model: "TranslationModel") -> None:
        super().__init__(dictionary)
        self._model = (model,)

    def forward(
        self, src_tokens: Tensor, src_lengths: Any = None, images: ImageBatch | None = None
    ) -> Memory:
        (model,) = self._model
        shown = model.choose_images(images, src_tokens) if model.translates_with_images else None
        return model.network.read(model.masked(src_tokens), shown, model.latent_scale)

    def reorder_encoder_out(self, encoder_out: Memory, new_order: Tensor) -> Memory:
        return encoder_out.select(new_order)

    def max_positions(self) -> int:
        return _MAX_POSITIONS


class DecoderAdapter(FairseqIncrementalDecoder):
    def __init__(self, dictionary: Dictionary, model: "TranslationModel") -> None:
        super().__init__(dictionary)
        self._model = (model,)

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Memory,
        incremental_state: dict[str, Any] | None = None,
    ) -> tuple[Tensor, dict[str, list[Tensor]]]:
        """Logits (batch, length, vocabulary), and attention; length is 1 when incremental."""
        network = self._model[0].network
        extra = int(network.image is not None and network.latent is None)  # the image's column
        if incremental_state is None:
            logits, attention = network.decode(prev_output_tokens, encoder_out)
            if not network.training:
                refuse_nan(logits[:, :, 0])
            return logits, {"attn": [attention[:, :, extra:]]}

        decoder = network.decoder
        words, cache = prev_output_tokens[:, -1], self.get_incremental_state(incremental_state, "")
        if first := cache is None:
            state = encoder_out.initial
            cache = {"state": state, "weights": decoder.step_weights(state.dtype)}
            self.set_incremental_state(incremental_state, "", cache)
        done = decoder.advance(
            cache["weights"], encoder_out, None if first else words, cache["state"]
        )
        cache["state"] = done.state
        refuse_nan(done.readout)  # fairseq's search would turn NaN into -inf and carry on
        return decoder.logits(done.readout).unsqueeze(1), {
            "attn": [done.attention[:, None, extra:]]
        }

    def reorder_incremental_state(
        self, incremental_state: dict[str, Any], new_order: Tensor
    ) -> None:
        if cache := self.get_incremental_state(incremental_state, ""):
            cache["state"] = cache["state"].index_select(0, new_order)

    def max_positions(self) -> int:
        return _MAX_POSITIONS
