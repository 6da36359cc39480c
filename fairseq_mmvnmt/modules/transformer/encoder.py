"""The Transformer's encoder."""

from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Encoded, Words
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.packing import keeps_padding
from fairseq_mmvnmt.modules.transformer.grid import Grid
from fairseq_mmvnmt.modules.transformer.layers import (
    Attention,
    Layer,
    LayerNorm,
    padding_bias,
    sinusoids,
)
from fairseq_mmvnmt.modules.transformer.options import StackSizes, TransformerOptions


class Encoder(nn.Module):
    def __init__(self, options: TransformerOptions, sizes: StackSizes) -> None:
        super().__init__()
        self.dropout = Dropout(options.dropout)
        self.attention = Attention(options, sizes)
        self.layers = nn.ModuleList(Layer(options, sizes) for _ in range(sizes.layers))
        self.norm = LayerNorm(sizes.width) if options.layer_norm == "pre" else nn.Identity()

    def forward(self, words: Words) -> Encoded:
        vectors, real = words
        grid, bias = Grid.of(real), padding_bias(real, vectors.dtype)

        def attend(projected: Tensor) -> Tensor:
            return grid.rows(self.attention(*grid.padded(projected).chunk(3, 2), bias))

        positions = sinusoids(real.size(1), vectors.size(2), like=vectors)[grid.positions]
        x = self.dropout(grid.rows(vectors) + positions)
        for layer in self.layers:
            assert isinstance(layer, Layer)
            x = layer.feed_forward(layer.to_self(x, attend), layer.activate)
        states = grid.padded(self.norm(x))
        return Encoded(states * real.unsqueeze(2) if keeps_padding(states) else states, words)
