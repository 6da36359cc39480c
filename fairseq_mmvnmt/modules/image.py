"""The image as a network sees it, and the part that lets it in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Widths, Words
from fairseq_mmvnmt.modules.kernels import Linear
from fairseq_mmvnmt.modules.options import option, rate


class Images(NamedTuple):
    features: Tensor  # π (batch, width), or (batch, patches, width); zeros where there is no image
    present: Tensor  # (batch,) bool


class Fused(NamedTuple):
    """The result of `into_states`, from a way in that has a gate or looks at patches."""

    states: Tensor  # (batch, length, Widths.states)
    gate: Tensor | None = None  # (batch, length, any width): from 0 to 1
    attention: Tensor | None = None  # (batch, length, patches)


class ImageUse(NamedTuple):
    """What a way in did at each source position, for people to see."""

    shown: Tensor  # (batch, length): True at the real tokens of a sentence that has an image
    gate: Tensor | None
    attention: Tensor | None

    def gate_totals(self) -> Tensor | None:
        """(batch, 2): the sum of each token's mean gate where it is `shown`, and their number."""
        if self.gate is None:
            return None
        means = self.gate.detach().mean(2, dtype=torch.float32)
        return torch.stack([(means * self.shown).sum(1), self.shown.sum(1)], 1)


class TrainingImages(Protocol):
    """The distinct images of the training split, read only if a way in asks."""

    def count(self) -> int: ...

    def blocks(self, some: int | None) -> Iterator[Tensor]:
        """All of them, or `some` drawn at random, in blocks shaped as `Images.features`."""


@dataclass(frozen=True)
class FusionOptions:
    image_norm: str = option(
        "l2",
        "scale each image vector to unit length, do so around the training images' mean, "
        "or leave it",
        choices=["l2", "centered", "none"],
    )
    image_dropout: float = rate(0.1, "the share of images that training withholds")


class ImageFusion(nn.Module):
    """A way in for the image, which serves any backbone.

    A subclass overrides one or more of `into_words`, `into_states` and `into_latent`.
    """

    Options: ClassVar[type] = FusionOptions  # or a dataclass derived from it
    reads_patches: ClassVar[bool] = False  # in place of the pooled vector
    fits_cuda_graphs: ClassVar[bool] = False  # as a `Backbone`'s

    latent_width: int | None = None  # of what `into_latent` gives, if it is overridden
    needed_to_translate = True  # False if only the posterior may see the image
    absence_learnt: Tensor  # whether training has met a sentence with no image
    center: Tensor | None  # (width,): the mean direction of the training images, if `centered`

    def __init__(self, options: FusionOptions, image_width: int, widths: Widths) -> None:
        super().__init__()
        self.options = options
        self.register_buffer("absence_learnt", torch.tensor(False))
        centered = options.image_norm == "centered"
        self.register_buffer("center", torch.zeros(image_width) if centered else None)

    def into_words(self, words: Words, images: Images) -> Words:
        """Before the encoder. New positions go directly in front of a sentence's first word."""
        return words

    def into_states(self, states: Tensor, images: Images) -> Tensor | Fused:
        """After the encoder: (batch, length, Widths.states) -> the same shape."""
        return states

    def into_latent(self, images: Images) -> Tensor:
        """An input of the prior and the posterior: (batch, latent_width)."""
        raise NotImplementedError

    def start_without_effect(self) -> None:
        """Called when a warm start adds this part to a trained model, with gradients off."""

    def meet(self, training: TrainingImages) -> None:
        """Called on a fresh start, after any warm start, to fill what is still zeros."""
        if self.center is not None and not self.center.any():
            for block in training.blocks(None):
                directions = F.normalize(block.float(), dim=-1).view(
                    len(block), -1, len(self.center)
                )
                self.center += directions.mean(1).sum(0) / training.count()

    def for_sampling(self, images: Images, scale: float) -> Images:
        """The images under which z is drawn from the prior, at `scale` times its deviation."""
        return images

    def prepared(self, images: Images, dtype: torch.dtype) -> Images:
        """What the three methods get. Training withholds some, so that absence is learnt."""
        features, present = images
        if self.training:
            if withheld := self.options.image_dropout:
                present = present & (torch.rand(present.shape, device=present.device) >= withheld)
            self.absence_learnt |= ~present.all()
        if not self.reads_patches:
            return Images(self._normalised(features).to(dtype) * present[:, None], present)
        rows = present.nonzero().squeeze(1)  # patches are many, so the others' are left alone
        shown = self._normalised(features[rows]).to(dtype)
        return Images(shown.new_zeros(features.shape).index_copy_(0, rows, shown), present)

    def _normalised(self, features: Tensor) -> Tensor:
        if self.options.image_norm != "none":
            features = F.normalize(features.float(), dim=-1)
        return features if self.center is None else F.normalize(features - self.center, dim=-1)


class ImageProjection(nn.Module):
    """h_π = W π + b, or a learnt vector for a sentence that has no image."""

    def __init__(self, options: FusionOptions, image_width: int, output: int) -> None:
        super().__init__()
        self.linear = Linear(image_width, output)
        self.absent = nn.Parameter(torch.zeros(output))
        if options.image_norm != "none":
            nn.init.normal_(self.linear.weight)  # so that h_π has unit variance at any width

    def forward(self, images: Images) -> Tensor:
        """(batch, output)."""
        projected = self.linear(images.features)
        return torch.where(images.present[:, None], projected, self.absent.to(projected.dtype))
