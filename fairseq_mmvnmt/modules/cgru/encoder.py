"""The bidirectional GRU that turns words into annotations."""

import torch
from torch import nn

from fairseq_mmvnmt.modules.backbone import Encoded, Words
from fairseq_mmvnmt.modules.cgru.gru import GRU
from fairseq_mmvnmt.modules.packing import Packing, keeps_padding, unpack


class BidirectionalGRU(nn.Module):
    def __init__(self, input_size: int, hidden: int) -> None:
        super().__init__()
        self.forwards = GRU(input_size, hidden)
        self.backwards = GRU(input_size, hidden)

    def forward(self, words: Words) -> Encoded:
        packing = Packing.without_waiting(words.real)
        vectors = words.vectors.flatten(0, 1)
        halves = [
            unpack(gru(vectors.index_select(0, places), packing.sizes), places, words.real.shape)
            for gru, places in (
                (self.forwards, packing.forwards),
                (self.backwards, packing.backwards),
            )
        ]
        states = torch.cat(halves, 2)
        return Encoded(states * words.real.unsqueeze(2) if keeps_padding(states) else states, words)
