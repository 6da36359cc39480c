"""The cGRU's options, and its parts put together as a `Backbone`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import (
    Backbone,
    Decoded,
    Encoded,
    Step,
    Vocabularies,
    Widths,
    Words,
)
from fairseq_mmvnmt.modules.cgru.decoder import Decoder
from fairseq_mmvnmt.modules.cgru.encoder import BidirectionalGRU
from fairseq_mmvnmt.modules.cgru.memory import CGRUMemory
from fairseq_mmvnmt.modules.cgru.stepper import CGRUState, Stepper
from fairseq_mmvnmt.modules.embedding import SOFTMAX_GAIN, Embedding, EmbeddingOptions
from fairseq_mmvnmt.modules.options import option, rate, width
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.text.vocabulary import PAD


@dataclass(frozen=True)
class CGRUOptions(EmbeddingOptions):
    encoder_embed_dim: int = width(128, "width of the source embeddings")
    decoder_embed_dim: int = width(128, "width of the target embeddings and the readout")
    encoder_hidden_size: int = width(256, "width of each direction of the encoder")
    decoder_hidden_size: int = width(256, "width of the decoder's state and its attention")
    readout: str = option(
        "tanh",
        "the paper's, or a linear one that also reads source words",
        choices=["tanh", "lexical"],
    )
    dropout: float = rate(0.3, "dropout on embeddings, annotations and the readout")
    embed_dropout: float | None = rate(None, "overrides --dropout on embeddings")
    annotation_dropout: float | None = rate(None, "overrides --dropout on annotations")
    readout_dropout: float | None = rate(None, "overrides --dropout on the readout")

    def __post_init__(self) -> None:
        self.check_widths(self.encoder_embed_dim, self.decoder_embed_dim, self.readout == "lexical")


class CGRU(Backbone):
    Options = CGRUOptions
    fits_cuda_graphs = True

    def __init__(self, options: CGRUOptions, vocabularies: Vocabularies) -> None:
        super().__init__()
        options.check_dictionaries(vocabularies.joint)
        on_words, on_annotations, on_readout = (
            options.dropout if own is None else own
            for own in (options.embed_dropout, options.annotation_dropout, options.readout_dropout)
        )
        self.options = options
        self.widths = Widths(
            words=options.encoder_embed_dim,
            states=2 * options.encoder_hidden_size,
            latent_term=3 * options.decoder_hidden_size,
        )
        target = Embedding(vocabularies.target, options.decoder_embed_dim, on_words)
        self.source_embedding = (
            target
            if options.share_all_embeddings
            else Embedding(vocabularies.source, options.encoder_embed_dim, on_words)
        )
        self.encoder = BidirectionalGRU(options.encoder_embed_dim, options.encoder_hidden_size)
        self.decoder = Decoder(
            target,
            self.widths.states,
            options.decoder_hidden_size,
            on_annotations,
            on_readout,
            lexical=options.readout == "lexical",
        )
        options.freeze_if_asked(self.source_embedding.weight, target.weight, self.decoder.word_bias)

    def embed(self, source: Tensor, dtype: torch.dtype) -> Words:
        return Words(self.source_embedding.look_up(source, dtype), source.ne(PAD))

    def encode(self, words: Words) -> Encoded:
        return self.encoder(Words(self.source_embedding.dropout(words.vectors), words.real))

    def memory_of(self, source: Encoded) -> CGRUMemory:
        return self.decoder.memory_of(source)

    def teacher_force(self, previous: Tensor, packing: Packing, memory: CGRUMemory) -> Decoded:
        return self.decoder.teacher_force(previous, packing, memory)

    def initial_state(self, memory: CGRUMemory) -> CGRUState:
        return CGRUState(memory.initial)

    def step_function(self, dtype: torch.dtype) -> Step:
        return Stepper(self.decoder, dtype)

    def softmax_layer(self) -> tuple[Tensor, Tensor]:
        return self.decoder.embedding.weight, SOFTMAX_GAIN * self.decoder.word_bias

    def final_state(self, source: Encoded) -> Tensor:
        """Each direction's, as the backward GRU ends at the first word."""
        half, first = self.options.encoder_hidden_size, source.words.real.byte().argmax(1)
        backwards = source.states[torch.arange(first.size(0)), first, half:]
        return torch.cat([super().final_state(source)[:, :half], backwards], 1)

    def with_latent(self, memory: CGRUMemory, term: Tensor) -> CGRUMemory:
        return self.decoder.with_latent(memory, term)

    def embed_target(self, target: Tensor, dtype: torch.dtype) -> Words:
        return Words(self.decoder.embedding(target, dtype), target.ne(PAD))

    def new_target_encoder(self) -> nn.Module:
        return BidirectionalGRU(self.options.decoder_embed_dim, self.options.encoder_hidden_size)
