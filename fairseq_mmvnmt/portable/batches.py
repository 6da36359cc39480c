"""Sentences and their images as tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import ServedImages, batch_key
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.text.vocabulary import EOS, PAD

# A dict, so that fairseq moves it to a GPU. Each tensor has a row for each sentence:
#   present          bool
#   ids              the sentence's number in its split
#   identity         equal for sentences that are shown the same thing
#   real, shuffled   (batch, width), for the modes in use; zero where there is no image
#   real_patches, shuffled_patches   (batch, patches, width) as float16, if a model reads them
ImageBatch = dict[str, Tensor]


def image_batch(images: ServedImages, device: torch.device | None = None) -> ImageBatch:
    return {name: torch.from_numpy(array).to(device) for name, array in images.arrays().items()}


def images_in_mode(
    mode: str,
    batch: ImageBatch | None,
    source: Tensor,
    shape: tuple[int, ...],
    seed: int,
    update: int,
) -> Images:
    """What a model is shown in place of π. `shape` is that of one image's features."""
    if mode == "none":
        absent = source.new_zeros(source.size(0), dtype=torch.bool)
        return Images(torch.zeros((), device=source.device).expand(source.size(0), *shape), absent)
    if batch is None:
        raise InputError(
            "This model needs each sentence's image, and got text alone. Pass --task "
            "multimodal_translation, and to fairseq-interactive --image-list too. To translate "
            "without images, pass that task and --image-mode none."
        )
    if mode == "noise":
        return noise_images(batch, shape, seed, update)
    return Images(batch[batch_key(mode, shape)], batch["present"])


def noise_images(batch: ImageBatch, shape: tuple[int, ...], seed: int, update: int) -> Images:
    """The paper's control: Gaussian noise that does not depend on how sentences are batched."""
    present = batch["present"]
    noise = np.zeros((present.size(0), *shape), np.float32)
    for row, sentence, has_image in zip(
        noise, batch["ids"].tolist(), present.tolist(), strict=True
    ):
        if has_image:
            np.random.default_rng([seed, update, sentence]).standard_normal(
                dtype=np.float32, out=row
            )
    return Images(torch.from_numpy(noise).to(present.device), present)


def distinct_inputs(
    source: Tensor, images: ImageBatch | None
) -> tuple[Tensor, ImageBatch | None, Tensor]:
    """The batch without repeats of a source with its image, and where each row went."""
    inputs = source if images is None else torch.cat([source, images["identity"][:, None]], 1)
    distinct, which = inputs.unique(dim=0, return_inverse=True)
    rows = torch.arange(source.size(0), device=source.device)
    first = rows.new_empty(distinct.size(0)).scatter_(0, which, rows)
    return source[first], images and {key: value[first] for key, value in images.items()}, which


def padded(sentences: Sequence[Sequence[int]], side: str) -> Tensor:
    """(sentences, length), with the padding on the `side` "left" or "right"."""
    grid = np.full((len(sentences), max(map(len, sentences))), PAD, np.int64)
    for row, tokens in zip(grid, sentences, strict=True):
        row[slice(-len(tokens), None) if side == "left" else slice(len(tokens))] = tokens
    return torch.from_numpy(grid)


def moved_right(target: Tensor) -> Tensor:
    """What a decoder reads while it is taught `target`, which is padded on the right."""
    previous = target.roll(1, 1)
    previous[:, 0] = EOS
    return previous.masked_fill(target == PAD, PAD)
