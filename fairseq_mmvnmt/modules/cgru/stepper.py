"""The cGRU decoder laid out for many steps without gradients."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Decoded, State
from fairseq_mmvnmt.modules.cgru.decoder import Decoder
from fairseq_mmvnmt.modules.cgru.memory import CGRUMemory
from fairseq_mmvnmt.modules.cgru.step import step
from fairseq_mmvnmt.modules.kernels import prepacked

_ROWS_A_CALL = 16  # whose product takes as long as the calls around it
_LARGEST_TABLE = 2**25  # numbers


@dataclass(frozen=True)
class CGRUState(State):
    hidden: Tensor  # (hypotheses, hidden): s_j


class Stepper:
    def __init__(self, decoder: Decoder, dtype: torch.dtype) -> None:
        plain = decoder.step_weights(dtype)
        self._weights = plain._replace(first=prepacked(plain.first), second=prepacked(plain.second))
        self._decoder, self._dtype = decoder, dtype
        self._table: Tensor | None = None  # (vocabulary, 3 hidden + embed)
        self._rows_so_far = 0

    def __call__(
        self, memory: CGRUMemory, words: Tensor | None, state: CGRUState
    ) -> tuple[CGRUState, Decoded]:
        """`words` (rows,) is None before the first word."""
        decoder, hidden = self._decoder, state.hidden
        if words is None:
            from_words = decoder.word(hidden.new_zeros(hidden.size(0), decoder.widths[1]))
        else:
            from_words = self._terms_of(words)
        for_gru, for_readout = from_words.split_with_sizes(decoder.widths, 1)
        done = step(self._weights, memory, for_gru, hidden)
        readout = decoder.readout(done.second.state, for_readout, done.context)
        return CGRUState(done.second.state), Decoded(readout, done.attention.flatten(0, 1))

    def _terms_of(self, words: Tensor) -> Tensor:
        """They go into a table of all words, once as much work as that takes has been done."""
        if self._table is not None:
            return self._table.index_select(0, words)
        embedding, layer = self._decoder.embedding, self._decoder.word
        vocabulary = embedding.weight.size(0)
        self._rows_so_far += words.size(0) + _ROWS_A_CALL
        fits = vocabulary * sum(self._decoder.widths) <= _LARGEST_TABLE
        if fits and self._rows_so_far > vocabulary and not embedding.dropout.present_rate:
            self._table = layer(
                embedding(torch.arange(vocabulary, device=words.device), self._dtype)
            )
        return layer(embedding(words, self._dtype))
