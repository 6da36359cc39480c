"""The Transformer's parts put together as a `Backbone`."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.backbone import (
    Backbone,
    Decoded,
    Encoded,
    Step,
    Vocabularies,
    Widths,
    Words,
)
from fairseq_mmvnmt.modules.embedding import Embedding
from fairseq_mmvnmt.modules.kernels import with_packed_weights
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.modules.transformer.decoder import Decoder, TransformerMemory
from fairseq_mmvnmt.modules.transformer.encoder import Encoder
from fairseq_mmvnmt.modules.transformer.options import TransformerOptions
from fairseq_mmvnmt.modules.transformer.past import TransformerState
from fairseq_mmvnmt.text.vocabulary import PAD


class Transformer(Backbone):
    Options = TransformerOptions
    fits_cuda_graphs = True

    def __init__(self, options: TransformerOptions, vocabularies: Vocabularies) -> None:
        super().__init__()
        options.check_dictionaries(vocabularies.joint)
        self.options = options
        source_width, target_width = options.encoder.width, options.decoder.width
        self.widths = Widths(words=source_width, states=source_width, latent_term=target_width)
        gains = options.embed_gain, options.embed_gain
        target = Embedding(vocabularies.target, target_width, options.dropout, *gains)
        self.source_embedding = (
            target
            if options.share_all_embeddings
            else Embedding(vocabularies.source, source_width, options.dropout, *gains)
        )
        self.encoder = Encoder(options, options.encoder)
        self.decoder = Decoder(options, target)
        options.freeze_if_asked(self.source_embedding.weight, target.weight, self.decoder.word_bias)

    def embed(self, source: Tensor, dtype: torch.dtype) -> Words:
        return Words(self.source_embedding.look_up(source, dtype), source.ne(PAD))

    def encode(self, words: Words) -> Encoded:
        return self.encoder(words)

    def memory_of(self, source: Encoded) -> TransformerMemory:
        return self.decoder.memory_of(source)

    def teacher_force(
        self, previous: Tensor, packing: Packing, memory: TransformerMemory
    ) -> Decoded:
        return self.decoder.teacher_force(previous, packing, memory)

    def initial_state(self, memory: TransformerMemory) -> TransformerState:
        return self.decoder.initial_state(memory)

    def step_function(self, dtype: torch.dtype) -> Step:
        return with_packed_weights(self.decoder, dtype).advance

    def softmax_layer(self) -> tuple[Tensor, Tensor]:
        embedding = self.decoder.embedding
        return embedding.weight, embedding.softmax_gain * self.decoder.word_bias

    def with_latent(self, memory: TransformerMemory, term: Tensor) -> TransformerMemory:
        return replace(memory, from_latent=memory.from_latent + term)

    def embed_target(self, target: Tensor, dtype: torch.dtype) -> Words:
        vectors = self.decoder.embedding.look_up(target, dtype)
        return Words(vectors, target.ne(PAD))

    def new_target_encoder(self) -> nn.Module:
        """One layer, as the posterior reads only the mean of its states."""
        if self.options.encoder.width != self.options.decoder.width:
            raise InputError("A latent needs equal --encoder-embed-dim and --decoder-embed-dim.")
        return Encoder(self.options, replace(self.options.encoder, layers=1))
