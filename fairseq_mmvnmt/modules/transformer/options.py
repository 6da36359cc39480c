"""The Transformer's options, under fairseq's names. The defaults are Transformer-Tiny's sizes."""

from dataclasses import dataclass

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.embedding import EmbeddingOptions
from fairseq_mmvnmt.modules.options import option, rate, width


@dataclass(frozen=True)
class StackSizes:
    """Of the encoder or the decoder."""

    layers: int
    width: int
    feed_forward: int
    heads: int


@dataclass(frozen=True)
class TransformerOptions(EmbeddingOptions):
    encoder_layers: int = width(4, "layers of the encoder")
    decoder_layers: int = width(4, "layers of the decoder")
    encoder_embed_dim: int = width(128, "width of the encoder")
    decoder_embed_dim: int = width(128, "width of the decoder")
    encoder_ffn_embed_dim: int = width(256, "inner width of the encoder's feed-forward layers")
    decoder_ffn_embed_dim: int = width(256, "inner width of the decoder's feed-forward layers")
    encoder_attention_heads: int = width(4, "attention heads in the encoder")
    decoder_attention_heads: int = width(4, "attention heads in the decoder")
    layer_norm: str = option(
        "pre", "normalise each sublayer's input, or its sum with the input", choices=["pre", "post"]
    )
    # With much more, trained embeddings drown the positions that are added to them.
    embed_gain: float = option(
        1.5,
        "how many times faster than other weights the embeddings learn",
        rule=(lambda value: value > 0, "above 0"),
    )
    readout: str = option(
        "plain",
        "the last layer's output, or that and the source words to which it attends",
        choices=["plain", "lexical"],
    )
    dropout: float = rate(0.3, "dropout on embeddings and on each sublayer's output")
    attention_dropout: float = rate(0.0, "dropout on attention weights")
    activation_dropout: float = rate(0.0, "dropout inside the feed-forward layers")
    readout_dropout: float = rate(0.0, "dropout on what the softmax reads")

    def __post_init__(self) -> None:
        self.check_widths(self.encoder.width, self.decoder.width, self.readout == "lexical")
        for name, sizes in (("encoder", self.encoder), ("decoder", self.decoder)):
            if sizes.width % sizes.heads or sizes.width % 2:
                raise InputError(
                    f"--{name}-embed-dim must be even, and a multiple of --{name}-attention-heads. "
                    f"They are {sizes.width} and {sizes.heads}."
                )

    @property
    def encoder(self) -> StackSizes:
        return StackSizes(
            self.encoder_layers,
            self.encoder_embed_dim,
            self.encoder_ffn_embed_dim,
            self.encoder_attention_heads,
        )

    @property
    def decoder(self) -> StackSizes:
        return StackSizes(
            self.decoder_layers,
            self.decoder_embed_dim,
            self.decoder_ffn_embed_dim,
            self.decoder_attention_heads,
        )
