"""The plugin's own ways in for the image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Widths, Words
from fairseq_mmvnmt.modules.image import FusionOptions, ImageFusion, ImageProjection, Images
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

    def __init__(self, options: Options, image_width: int, widths: Widths) -> None:
        super().__init__(options, image_width, widths)
        self.projection = ImageProjection(options, image_width, options.image_embed_dim)
        self.latent_width = options.image_embed_dim
        self.needed_to_translate = not options.text_only_prior

    def into_latent(self, images: Images) -> Tensor:
        return self.projection(images)


class FirstWord(ImageFusion):
    """After Huang et al. (2016): the encoder reads h_π as one more word."""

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
