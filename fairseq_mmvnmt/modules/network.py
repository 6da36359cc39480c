"""The whole network: a cGRU, with or without a latent meaning and an image."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.cgru import Memory
from fairseq_mmvnmt.modules.decoder import Decoder
from fairseq_mmvnmt.modules.encoder import Annotations, BidirectionalGRU, Embedding, with_first_word
from fairseq_mmvnmt.modules.image import ImageProjection, Images
from fairseq_mmvnmt.modules.kernels import working_precision
from fairseq_mmvnmt.modules.latent import DiagonalGaussian, Latent
from fairseq_mmvnmt.modules.packing import Packing, unpack
from fairseq_mmvnmt.modules.softmax_loss import SoftmaxLoss, target_log_probs


@dataclass(frozen=True)
class Sizes:
    source_vocabulary: int
    target_vocabulary: int
    pad: int
    source_embed: int
    target_embed: int
    encoder_hidden: int  # for each direction
    decoder_hidden: int
    share_embeddings: bool = False
    lexical_readout: bool = False
    embed_dropout: float = 0
    annotation_dropout: float = 0
    readout_dropout: float = 0
    latent: int = 0  # 0: no latent variable
    latent_hidden: int = 0
    image_width: int = 0  # 0: no image
    image_embed: int = 0
    unit_length_images: bool = True
    image_dropout: float = 0
    prior_sees_image: bool = True
    relative_posterior: bool = True


class Request(NamedTuple):
    """What a criterion wants of one batch."""

    target: Tensor  # (batch, length)
    samples: int = 1  # L
    smoothing: float = 0
    prior_nll: bool = False  # costs one more pass of the decoder


class Beliefs(NamedTuple):
    source: Annotations
    prior: DiagonalGaussian | None  # None with no latent variable
    posterior: DiagonalGaussian | None  # None with no target, too


class Losses(NamedTuple):
    """Sums over the batch, in nats."""

    smoothed: Tensor  # `reconstruction` with label smoothing; the one with a gradient
    reconstruction: Tensor  # -(1/L) Σ_l log p(y | x, z_l), with z_l from q
    kl: Tensor  # (latent,) KL(q ‖ p) for each dimension; empty with no latent variable
    prior_nll: Tensor | None  # -log p(y | x, z), with z the prior's mean


class Network(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        annotation = 2 * sizes.encoder_hidden
        target = Embedding(sizes.target_vocabulary, sizes.target_embed, sizes.embed_dropout)
        self.source_embedding = (
            target
            if sizes.share_embeddings
            else Embedding(sizes.source_vocabulary, sizes.source_embed, sizes.embed_dropout)
        )
        self.encoder = BidirectionalGRU(sizes.source_embed, sizes.encoder_hidden)
        self.decoder = Decoder(
            target,
            annotation,
            sizes.decoder_hidden,
            sizes.annotation_dropout,
            sizes.readout_dropout,
            sizes.lexical_readout,
        )
        self.image: ImageProjection | None = None
        self.latent: Latent | None = None
        image = {}
        if sizes.image_width:
            image = {"image": sizes.image_embed}
            self.image = ImageProjection(
                sizes.image_width, sizes.image_embed, sizes.unit_length_images, sizes.image_dropout
            )
        if sizes.latent:
            self.target_encoder = BidirectionalGRU(sizes.target_embed, sizes.encoder_hidden)
            self.latent = Latent(
                {"source": annotation, **(image if sizes.prior_sees_image else {})},
                {"source": annotation, "target": annotation, **image},
                sizes.latent_hidden,
                sizes.latent,
                3 * sizes.decoder_hidden,
                sizes.relative_posterior,
            )

    def annotate(
        self, source: Tensor, dtype: torch.dtype, images: Images | None = None
    ) -> Annotations:
        """h_i and h_f of tokens (batch, length). With no latent, the image is one more word."""
        words, real = self.source_embedding(source, dtype), source.ne(self.sizes.pad)
        if self.image is not None and self.latent is None and images is not None:
            image = self.source_embedding.dropout(self.image(images, dtype))
            words, real = with_first_word(words, real, image)
        return self.encoder(words, real)

    def read(self, source: Tensor, images: Images | None, latent_scale: float = 0) -> Memory:
        """The decoder's memory for translating and scoring: by default z is the prior's mean."""
        annotations, prior, _ = self.beliefs(source, images)
        with working_precision(self.decoder.energy):
            memory = self.decoder.remember(annotations)
            return memory if prior is None else self.given(memory, prior.sample(latent_scale))

    def beliefs(
        self, source: Tensor, images: Images | None, target: Tensor | None = None
    ) -> Beliefs:
        with working_precision(self.decoder.energy) as dtype:
            annotations = self.annotate(source, dtype, images)
            if self.latent is None:
                return Beliefs(annotations, None, None)
            pooled = {"source": annotations.mean}
            if self.image is not None and images is not None:
                pooled["image"] = self.image(images, dtype)
            if target is None:
                return Beliefs(annotations, self.latent.prior(pooled), None)
            words = self.decoder.embedding(target, dtype)
            pooled["target"] = self.target_encoder(words, target.ne(self.sizes.pad)).mean
            return Beliefs(annotations, *self.latent(pooled))

    def decode(self, previous: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Logits (batch, length, vocabulary) and attention (batch, length, source)."""
        with working_precision(self.decoder.energy):
            packing = Packing.of(previous.ne(self.sizes.pad))
            steps = self.decoder.teacher_force(previous, packing, memory.select(packing.order))
            readout = unpack(steps.readout, packing.forwards, previous.shape)
            logits = self.decoder.logits(readout.flatten(0, 1)).unflatten(0, previous.shape)
            return logits, unpack(steps.attention, packing.forwards, previous.shape)

    def losses(
        self, source: Tensor, images: Images | None, previous: Tensor, request: Request
    ) -> Losses:
        """The terms of the ELBO."""
        # The decoder wants the longest target first; tokens are the cheapest thing to reorder.
        order = request.target.ne(self.sizes.pad).sum(1).argsort(descending=True, stable=True)
        source, previous, target = source[order], previous[order], request.target[order]
        if images is not None:
            images = Images(images.features[order], images.present[order])
        packing = Packing.of(target.ne(self.sizes.pad))
        words = target.flatten()[packing.forwards]

        def reconstruct(memory: Memory) -> tuple[Tensor, Tensor]:
            readout = self.decoder.teacher_force(previous, packing, memory).readout
            softmax_layer = self.decoder.embedding.weight, self.decoder.output_bias
            if torch.is_grad_enabled():
                return SoftmaxLoss.apply(readout, *softmax_layer, words, request.smoothing)
            nll = -target_log_probs(readout, *softmax_layer, words).sum()
            return nll, nll  # smoothing only matters to a gradient

        annotations, prior, posterior = self.beliefs(source, images, target)
        with working_precision(self.decoder.energy):
            memory = self.decoder.remember(annotations)
            if prior is None or posterior is None:
                smoothed, nll = reconstruct(memory)
                return Losses(smoothed, nll, nll.new_zeros(0), nll)

            draws = [
                torch.stack(reconstruct(self.given(memory, posterior.sample())))
                for _ in range(request.samples)
            ]
            smoothed, nll = torch.stack(draws).mean(0)
            prior_nll = None
            if request.prior_nll:
                with torch.no_grad():
                    _, prior_nll = reconstruct(self.given(memory, prior.mean))
            return Losses(smoothed, nll.detach(), posterior.kl_to(prior).sum(0), prior_nll)

    def given(self, memory: Memory, z: Tensor) -> Memory:
        """`memory`, conditioned on z (batch, latent)."""
        assert self.latent is not None
        return self.decoder.condition(memory, self.latent.for_decoder(z, memory.initial.dtype))
