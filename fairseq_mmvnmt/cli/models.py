"""The arguments of the commands that load a model, and reading what they name."""

import argparse
import collections
import gc
import importlib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import add_device, add_seed, chosen_device
from fairseq_mmvnmt.cli.images import add_images, image_source, input_images
from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.text.lines import STDIN, read_lines

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.sentences import SentenceImages
    from fairseq_mmvnmt.inference.translator import Translator


def members(text: str) -> list[str]:
    """Colons divide an ensemble, but not the one in hf://OWNER/NAME."""
    return re.split(r":(?!//)", text)


def add_user_dir(parser: Any) -> None:
    """`main` imports it."""
    parser.add_argument("--user-dir", type=Path, help="a package that adds your own architectures")


def add_path(parser: argparse.ArgumentParser, required: bool = True) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--path",
        required=required,
        type=members,
        metavar="MODEL",
        help="an exported folder, hf://OWNER/NAME, or a checkpoint; A:B makes an ensemble",
    )
    group.add_argument("--data", type=Path, help="the folder that a checkpoint was trained on")
    add_user_dir(group)
    return group


def add_model(parser: argparse.ArgumentParser) -> None:
    add_path(parser).add_argument(
        "--source-mask",
        metavar="MASK",
        help="hide source words: first:K, random:P, words:FILE or none (default: as in training)",
    )
    add_images(parser)
    add_seed(parser)
    add_device(parser)


def add_sentences(parser: argparse.ArgumentParser) -> None:
    text = parser.add_argument_group("sentences: arguments, a file, or else standard input")
    text.add_argument("sentences", nargs="*", metavar="SENTENCE")
    text.add_argument("-i", "--input", "--source", type=Path, metavar="FILE", help="one a line")
    text.add_argument(
        "--tokenized", action="store_true", help="leave translations in the training text's form"
    )


def import_torch() -> None:
    """The garbage collector would go through its objects time and again, for half a second."""
    if "torch" not in sys.modules:
        gc.disable()
        importlib.import_module("torch")
        gc.freeze()
        gc.enable()


def load_translator(args: argparse.Namespace) -> "Translator":
    import_torch()
    from fairseq_mmvnmt.inference.translator import Translator

    device = chosen_device(args) if "cpu" in args else "cpu"
    options = {name: getattr(args, name) for name in ("tokenized", "source_mask") if name in args}
    options["exact"] = getattr(args, "exact", True)  # other commands compare translations
    translator = Translator.load(
        args.path, args.data, device=device, image_mode=args.image_mode, seed=args.seed, **options
    )
    if (images := image_source(args, device)).names_images:
        translator.engine.check_images_apply()
    return replace(translator, image_source=images)


def given_sentences(args: argparse.Namespace) -> list[str]:
    if args.sentences and args.input:
        raise InputError("Give the sentences as arguments or with --input, not both.")
    for sentence in args.sentences:
        if "\n" in sentence or sentence.encode(errors="replace").decode() != sentence:
            raise InputError(f"A sentence must be one line of UTF-8 text, not {sentence[:60]!r}.")
        if os.path.isfile(sentence):
            raise InputError(
                f"{sentence} is a file. For the sentences in it, pass -i {sentence}. For a "
                "photograph, pass --image. For the name itself, give it on standard input."
            )
    return args.sentences or list(read_lines(args.input or STDIN))


def input_name(args: argparse.Namespace) -> Path | None:
    """For messages; None for sentences that are arguments."""
    return None if args.sentences else args.input or STDIN


def checked_input(
    args: argparse.Namespace,
    translator: "Translator",
    sentences: list[str],
    with_posterior: bool = False,
) -> "SentenceImages":
    """The images of `sentences`, once it is sure that the model can take all of both."""
    check_sources(args, translator, sentences)
    needs = translator.engine.image_needs(translator.conditions, with_posterior)
    return input_images(translator.image_source, sentences, args.input, needs)


def check_sources(args: argparse.Namespace, translator: "Translator", sentences: list[str]) -> None:
    from fairseq_mmvnmt.inference.lines import encode_lines

    name, engine = input_name(args), translator.engine

    def sources() -> Iterator[list[int]]:
        for start in range(0, len(sentences), 10_000):
            with as_lines_of(name, range(start, len(sentences))):
                lines = encode_lines(sentences[start : start + 10_000], engine)
            yield from (sentence.tokens for line in lines for sentence in line)

    engine.check_mask_matches(unseen := sources(), translator.conditions, name or "the input")
    collections.deque(unseen, maxlen=0)  # encoding refuses a line that is too long
