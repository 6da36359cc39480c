"""The arguments of the commands that load a checkpoint, and reading what they name."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mmvnmt.cli.arguments import add_device, add_seed, chosen_device
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import STDIN, read_aligned, read_lines

if TYPE_CHECKING:
    from fairseq_mmvnmt.inference.translator import Translator


def add_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--data", required=True, type=Path, help="the folder that it was trained on")
    group.add_argument("--path", required=True, metavar="PT", help="A.pt:B.pt makes an ensemble")
    group.add_argument(
        "--source-mask",
        metavar="MASK",
        help="hide source words: first:K, random:P, words:FILE or none (default: as in training)",
    )
    add_seed(parser)
    add_device(parser)


def add_sentences(parser: argparse.ArgumentParser) -> None:
    text = parser.add_argument_group("sentences: arguments, a file, or else standard input")
    text.add_argument("sentences", nargs="*", metavar="SENTENCE")
    text.add_argument("-i", "--input", "--source", type=Path, metavar="FILE", help="one a line")
    text.add_argument(
        "--tokenized", action="store_true", help="all text, in and out, is like the folder's own"
    )
    images = parser.add_argument_group("images")
    which = images.add_mutually_exclusive_group()
    which.add_argument("--image", metavar="PHOTO", help="the photograph of every sentence")
    which.add_argument(
        "--images", type=Path, metavar="LIST", help="one for each sentence; an empty line for none"
    )
    where = images.add_mutually_exclusive_group()
    where.add_argument("--root", type=Path, help="where LIST's paths start (default: its folder)")
    where.add_argument(
        "--image-features",
        type=Path,
        metavar="H5",
        help="look the names up here; read no photograph",
    )
    images.add_argument(
        "--image-mode",
        choices=["real", "shuffled", "noise", "none"],
        help="default: as in training",
    )
    images.add_argument("--extractor", metavar="NAME", help="if the checkpoint records none")
    images.add_argument(
        "--extractor-weights", type=Path, metavar="FILE", help="if its features came from these"
    )


def load_translator(args: argparse.Namespace) -> "Translator":
    from fairseq_mmvnmt.inference.translator import Translator

    names = "tokenized image_features image_mode extractor extractor_weights source_mask seed"
    options = {name: getattr(args, name) for name in names.split() if name in args}
    return Translator.load(args.path.split(":"), args.data, device=chosen_device(args), **options)


def read_sentences(args: argparse.Namespace) -> list[str]:
    if args.sentences and args.input:
        raise InputError("Give the sentences as arguments or with --input, not both.")
    for sentence in args.sentences:
        if "\n" in sentence or sentence.encode(errors="replace").decode() != sentence:
            raise InputError(f"A sentence must be one line of UTF-8 text, not {sentence[:60]!r}.")
    return args.sentences or list(read_lines(args.input or STDIN))


def read_images(args: argparse.Namespace, sentences: int) -> list[str | None]:
    if args.images is None:
        if args.image_features and not args.image:
            raise InputError("--image-features needs the images' names: pass --images or --image.")
        return [args.image] * sentences
    from fairseq_mmvnmt.images.tables import without_id

    names = [line.strip() for line in read_aligned(args.images, sentences)]
    if args.image_features:
        return [name or None for name in names]
    root = args.root or args.images.parent
    return [str(root / without_id(name)) if name else None for name in names]
