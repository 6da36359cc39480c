"""The image options, which are the same for every command that takes images."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.errors import InputError

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.needs import ImageNeeds
    from fairseq_mmvnmt.images.sentences import SentenceImages
    from fairseq_mmvnmt.images.source import ImageSource

logger = logging.getLogger(__name__)


class _Image(argparse.Action):
    """It may be repeated for a command that has a default for `each_image`."""

    def __call__(self, parser: Any, args: Any, name: Any, option_string: Any = None) -> None:
        if "each_image" in args:
            args.each_image = [*args.each_image, name]
        elif args.image is not None:
            parser.error("--image is given twice. For one for each sentence, pass --images LIST.")
        args.image = args.image or name


def add_images(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("images")
    which = group.add_mutually_exclusive_group()
    which.add_argument(
        "--image", action=_Image, metavar="PHOTO", help="the photograph of every sentence"
    )
    which.add_argument(
        "--images", type=Path, metavar="LIST", help="one for each sentence; an empty line for none"
    )
    group.add_argument("--root", type=Path, help="where LIST's paths start (default: its folder)")
    group.add_argument(
        "--image-features",
        type=Path,
        metavar="PATH",
        help="instead of photographs: an images.h5, a .npy with a row for each sentence, or a "
        "folder of SPLIT.npy",
    )
    add_image_reading(group)
    return group


def add_image_reading(group: argparse._ArgumentGroup) -> None:
    """The options that do not say where the images are."""
    group.add_argument(
        "--image-mode",
        choices=["real", "shuffled", "noise", "none"],
        help="what a model is shown (default: as in training)",
    )
    group.add_argument("--extractor", metavar="NAME", help="if the model records none")
    group.add_argument(
        "--extractor-weights", type=Path, metavar="FILE", help="if its features came from these"
    )


def image_source(args: argparse.Namespace, device: str = "cpu") -> "ImageSource":
    from fairseq_mmvnmt.images.source import ImageSource

    return ImageSource(
        features=args.image_features,
        root=args.root,
        listed=args.images,
        image=args.image,
        data=getattr(args, "data", None),
        extractor=args.extractor,
        extractor_weights=args.extractor_weights,
        device=device,
    )


def input_images(
    source: "ImageSource",
    sentences: Sequence[str],
    text: Path | None,
    needs: Sequence["ImageNeeds"],
) -> "SentenceImages":
    """Those of a command's input. It says if they go unread, or if some are missing."""
    from fairseq_mmvnmt.images.source import UNREAD, ImageSource

    if not needs:
        if source.names_images:
            logger.warning(UNREAD)
        return ImageSource().of_input(len(sentences), text, needs)
    images = source.of_input(len(sentences), text, needs)
    pairs = zip(sentences, images.present, strict=True)
    if missing := sum(bool(sentence.strip()) and not present for sentence, present in pairs):
        logger.info(f"{missing:,} of {len(sentences):,} sentences have no image")
    return images


def repeated_images(
    source: "ImageSource", names: Sequence[str], needs: Sequence["ImageNeeds"]
) -> "SentenceImages":
    """One for each `--image`, of which an empty one stands for no image."""
    if source.features and (source.features.is_dir() or source.features.suffix == ".npy"):
        raise InputError(
            f"{source.features} has no names, so --image cannot choose among its rows."
        )
    images = source.of_names(names, Path("--image"), needs)
    for name, present in zip(names, images.present, strict=True):
        if name and not present:
            raise InputError(f"{source.features} has no image named {name!r}.")
    return images
