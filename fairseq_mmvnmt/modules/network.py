"""A backbone, with or without a way in for the image and a latent meaning."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.backbone import Backbone, Encoded, Memory, Words
from fairseq_mmvnmt.modules.image import Fused, ImageFusion, Images, ImageUse
from fairseq_mmvnmt.modules.kernels import affine, without_autocast, working_precision
from fairseq_mmvnmt.modules.latent import DiagonalGaussian, Latent, LatentOptions
from fairseq_mmvnmt.modules.packing import Packing, unpack
from fairseq_mmvnmt.text.vocabulary import PAD


class Encoding(NamedTuple):
    source: Encoded
    prior: DiagonalGaussian | None  # None with no latent variable
    posterior: DiagonalGaussian | None  # None with no target, too
    image_use: ImageUse | None  # None unless the way in reports it


class _Embeddings(nn.Module):
    def forward(self, words: Words) -> Encoded:
        return Encoded(words.vectors * words.real.unsqueeze(2), words)


def _target_reader(backbone: Backbone, reads: str) -> tuple[nn.Module, int]:
    """What gives the posterior its h_g, and how wide that is."""
    if reads == "encoder":
        return backbone.new_target_encoder(), backbone.widths.states
    word = backbone.embed_target(torch.tensor([[PAD]]), torch.float32)
    return _Embeddings(), word.vectors.size(2)


class Network(nn.Module):
    def __init__(
        self, backbone: Backbone, image: ImageFusion | None, latent: LatentOptions | None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.image = image
        self.latent: Latent | None = None
        text = {"source": backbone.widths.states}
        from_image = {"image": image.latent_width} if image and image.latent_width else {}
        if latent is not None:
            self.target_encoder, target = _target_reader(backbone, latent.posterior_reads)
            self.latent = Latent(
                latent,
                prior_inputs=text | (from_image if image and image.needed_to_translate else {}),
                posterior_inputs=text | {"target": target} | from_image,
                output=backbone.widths.latent_term,
            )
        elif from_image:
            raise InputError(f"{type(image).__name__} feeds z, so it needs a latent variable.")

    def encode(
        self, source: Tensor, images: Images | None, target: Tensor | None = None
    ) -> Encoding:
        """Tokens are (batch, length). With `images` None, the way in is passed over.

        With fewer images than sentences, each serves adjacent ones, or is withheld from them all.
        """
        dtype, pooled = working_precision(self), {}
        if self.image is None or images is None:
            encoded, use = self.encode_text(source), None
        else:
            images = self.image.prepared(images, dtype)
            if (copies := source.size(0) // images.present.size(0)) > 1:
                images = Images(*(part.repeat_interleave(copies, 0) for part in images))
            encoded, use = self._encode_with_image(source, self.image, images)
            if self.image.latent_width:
                pooled["image"] = self.image.into_latent(images).to(dtype)
        if self.latent is None:
            return Encoding(encoded, None, None, use)

        with without_autocast(source.device):
            pooled["source"] = encoded.mean
            if target is None:
                return Encoding(encoded, self.latent.prior(pooled), None, use)
            pooled["target"] = self.target_encoder(self.backbone.embed_target(target, dtype)).mean
            prior, posterior = self.latent(pooled)
            return Encoding(encoded, prior, posterior, use)

    def encode_text(self, source: Tensor) -> Encoded:
        dtype = working_precision(self)
        with without_autocast(source.device):
            return self.backbone.encode(self.backbone.embed(source, dtype))

    def _encode_with_image(
        self, source: Tensor, fusion: ImageFusion, images: Images
    ) -> tuple[Encoded, ImageUse | None]:
        """`fusion` runs under the caller's autocast, so that it can use torch's own layers."""
        dtype = working_precision(self)
        vectors, real = fusion.into_words(self.backbone.embed(source, dtype), images)
        with without_autocast(source.device):
            encoded = self.backbone.encode(Words(vectors.to(dtype), real))
        states, use = fusion.into_states(encoded.states, images), None
        if states is encoded.states:
            return encoded, None
        if isinstance(states, Fused):
            use = ImageUse(real & images.present[:, None], states.gate, states.attention)
            states = states.states
        return encoded._replace(states=states.to(dtype) * real.unsqueeze(2)), use

    def read(
        self,
        source: Tensor,
        images: Images | None,
        latent_scale: float = 0,
        z: Tensor | None = None,
    ) -> Memory:
        """The decoder's memory. With no `z` (batch, latent) and no scale, z is the prior's mean."""
        if latent_scale and z is None and self.image is not None and images is not None:
            images = self.image.for_sampling(images, latent_scale)
        encoded, prior, *_ = self.encode(source, images)
        memory = self.memory_of(encoded)
        if prior is None:
            return memory
        return self.with_latent(memory, prior.sample(latent_scale) if z is None else z)

    def memory_of(self, source: Encoded) -> Memory:
        with without_autocast(source.states.device):
            return self.backbone.memory_of(source)

    def with_latent(self, memory: Memory, z: Tensor) -> Memory:
        """`memory`, conditioned on z (batch, latent)."""
        assert self.latent is not None
        dtype = working_precision(self)
        with without_autocast(z.device):
            return self.backbone.with_latent(memory, self.latent.for_decoder(z, dtype))

    def decode(self, previous: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Logits (batch, length, vocabulary) and attention (batch, length, source)."""
        with without_autocast(previous.device):
            packing = Packing.of(previous.ne(PAD))
            decoded = self.backbone.teacher_force(previous, packing, memory.reorder(packing.order))
            readout, attention = (unpack(x, packing.forwards, previous.shape) for x in decoded)
            logits = affine(readout.flatten(0, 1), *self.backbone.softmax_layer())
            return logits.unflatten(0, previous.shape), attention

    @torch.no_grad()
    def start_without_effect(self, new_weights: set[str]) -> None:
        """Makes the parts that own these weights change no score of the rest."""
        if self.image is not None and "image.absence_learnt" in new_weights:
            self.image.start_without_effect()
        if self.latent is not None:
            own = (name.partition(".") for name in new_weights)
            self.latent.start_without_effect({rest for part, _, rest in own if part == "latent"})
