"""The plugin's own ways in for the image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Widths, Words
from fairseq_mmvnmt.modules.image import (
    FusionOptions,
    ImageFusion,
    ImageProjection,
    Images,
    TrainingImages,
)
from fairseq_mmvnmt.modules.options import option, width


class ThroughLatent(ImageFusion):
    """Toyama et al. (2016): h_π is an input of the prior and the posterior."""

    @dataclass(frozen=True)
    class Options(FusionOptions):
        image_embed_dim: int = width(256, "width of the projected image")
        text_only_prior: bool = option(
            False,
            "show the image to the posterior alone, so that translating needs none",
            adjustable=True,
        )
        stand_in_images: int = option(
            0,
            "keep this many training images, and draw z under one where a sentence has none",
            adjustable=True,
            rule=(lambda value: 0 <= value <= 10_000, "from 0 to 10,000"),
        )

    fits_cuda_graphs = True
    stand_ins: Tensor | None  # (kept, width): their π, or zeros if training had no images

    def __init__(self, options: Options, image_width: int, widths: Widths) -> None:
        super().__init__(options, image_width, widths)
        self.projection = ImageProjection(options, image_width, options.image_embed_dim)
        self.latent_width = options.image_embed_dim
        self.needed_to_translate = not options.text_only_prior
        kept = options.stand_in_images
        self.register_buffer("stand_ins", torch.zeros(kept, image_width) if kept else None)

    def meet(self, training: TrainingImages) -> None:
        super().meet(training)
        if self.stand_ins is not None and not self.stand_ins.any() and training.count():
            self.stand_ins.copy_(torch.cat([*training.blocks(len(self.stand_ins))]))

    def for_sampling(self, images: Images, scale: float) -> Images:
        """p(z | x) as the mean of p(z | x, π) over images, which has a mode for each reading.

        Below a scale of 1, only that share of the draws takes a stand-in.
        """
        if self.stand_ins is None:
            return images
        features, present = images
        drawn = self.stand_ins[torch.randint(len(self.stand_ins), present.shape)]
        taken = ~present & drawn.any(1) & (torch.rand(present.shape, device=present.device) < scale)
        return Images(torch.where(taken[:, None], drawn, features), present | taken)

    def into_latent(self, images: Images) -> Tensor:
        return self.projection(images)


class FirstWord(ImageFusion):
    """After Huang et al. (2016): the encoder reads h_π as one more word."""

    fits_cuda_graphs = True

    def __init__(self, options: FusionOptions, image_width: int, widths: Widths) -> None:
        super().__init__(options, image_width, widths)
        self.projection = ImageProjection(options, image_width, widths.words)

    def into_words(self, words: Words, images: Images) -> Words:
        before = F.one_hot(words.real.byte().argmax(1), words.real.size(1) + 1).bool()
        image, longer = self.projection(images).unsqueeze(1), F.pad(words.vectors, (0, 0, 1, 0))
        vectors = torch.where(before.unsqueeze(2), image, longer)
        return Words(vectors, F.pad(words.real, (1, 0)) | before)

    def start_without_effect(self) -> None:
        """As near as it can: the encoder still meets one more position."""
        self.projection.linear.weight.zero_()
