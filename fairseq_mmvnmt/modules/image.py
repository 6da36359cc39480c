"""What a model is shown in place of π, and its projection h_π."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.modules.kernels import Linear

IMAGE_MODES = ["real", "shuffled", "noise", "none"]


class ImageBatch(TypedDict, total=False):
    """The images of a batch, for every mode in use. A dict, so that fairseq moves it to a GPU."""

    present: Tensor  # (batch,) bool
    ids: Tensor  # (batch,) each sentence's number in its split
    identity: Tensor  # (batch,) equal for sentences that are shown the same thing
    real: Tensor  # (batch, width), zero where there is no image
    shuffled: Tensor  # (batch, width)


class Images(NamedTuple):
    features: Tensor  # (batch, width): π
    present: Tensor  # (batch,) bool; other rows of `features` are ignored


def noise_images(batch: ImageBatch, width: int, seed: int, update: int) -> Images:
    """The paper's control: Gaussian noise that does not depend on how sentences are batched."""
    present = batch["present"]
    noise = np.zeros((present.size(0), width), np.float32)
    for row, sentence, has_image in zip(
        noise, batch["ids"].tolist(), present.tolist(), strict=True
    ):
        if has_image:
            np.random.default_rng([seed, update, sentence]).standard_normal(
                dtype=np.float32, out=row
            )
    return Images(torch.from_numpy(noise).to(present.device), present)


class ImageProjection(nn.Module):
    """h_π = W π + b, or a learnt vector for a sentence that has no image.

    Training withholds the share `dropout` of the images, so that this vector is always learnt.
    """

    def __init__(self, width: int, output: int, unit_length: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.unit_length = unit_length
        self.linear = Linear(width, output)
        self.absent = nn.Parameter(torch.zeros(output))
        if unit_length:
            nn.init.normal_(self.linear.weight)  # so that h_π has unit variance at any width

    def forward(self, images: Images, dtype: torch.dtype) -> Tensor:
        features = F.normalize(images.features.float()) if self.unit_length else images.features
        projected = self.linear(features.to(dtype))
        present = images.present
        if self.training and self.dropout:
            present = present & (torch.rand(present.shape, device=present.device) >= self.dropout)
        return torch.where(present[:, None], projected, self.absent.to(dtype))
