"""The image options, which are the same for every command that takes images."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.needs import ImageNeeds
    from fairseq_mmvnmt.images.sentences import SentenceImages
    from fairseq_mmvnmt.images.source import ImageSource

logger = logging.getLogger(__name__)


def add_images(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("images")
    which = group.add_mutually_exclusive_group()
    which.add_argument("--image", metavar="PHOTO", help="the photograph of every sentence")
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
    group.add_argument(
        "--image-mode",
        choices=["real", "shuffled", "noise", "none"],
        help="what a model is shown (default: as in training)",
    )
    group.add_argument("--extractor", metavar="NAME", help="if the model records none")
    group.add_argument(
        "--extractor-weights", type=Path, metavar="FILE", help="if its features came from these"
    )
    return group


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
