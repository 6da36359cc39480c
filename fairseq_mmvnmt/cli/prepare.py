"""`mmvnmt prepare`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import by_name, positive
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.subwords import MAX_TOKENS

if TYPE_CHECKING:
    from fairseq_mmvnmt.data.prepare_images import ImageInputs
    from fairseq_mmvnmt.data.prepare_text import TextInputs

_STANDARD_SPLITS = ("train", "valid", "test")


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "prepare",
        help="make a data folder from text, image lists and features",
        description="Make a data folder for fairseq, or add splits to one made earlier.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DATA")
    text, form = add_corpus(parser, languages_required=True)
    form.add_argument(
        "--case-marks",
        action="store_true",
        help="for raw text: model it in lower case, with marks that restore its capitals",
    )
    text.add_argument("--split-digits", action="store_true", help="make each digit a subword")


def add_corpus(parser: argparse.ArgumentParser, languages_required: bool) -> tuple[Any, Any]:
    """The options that `train` shares. Returns the group for text, and that for its form."""
    parser.add_argument("-s", "--source-lang", required=languages_required, metavar="LANG")
    parser.add_argument("-t", "--target-lang", required=languages_required, metavar="LANG")
    text = parser.add_argument_group("text: PREFIX.LANG, PREFIX.LANG.gz or PREFIX.LANG.xz")
    for split in _STANDARD_SPLITS:
        text.add_argument(f"--{split}", metavar="PREFIX")
    text.add_argument(
        "--split", action="append", default=[], metavar="NAME=PREFIX", help="a further split"
    )
    text.add_argument(
        "--vocab-size", type=positive, metavar="N", help="joint subwords, at most (prepare: 8000)"
    )
    text.add_argument(
        "--max-subwords",
        type=positive,
        default=MAX_TOKENS,
        metavar="N",
        help="in a sentence; longer training pairs are dropped (default: %(default)s)",
    )
    text.add_argument(
        "--accept-corpus",
        action="store_true",
        help="go on although a split looks misaligned, is mostly empty, "
        "has too long a line or is in another form than the training text",
    )
    state = text.add_mutually_exclusive_group()
    state.add_argument(
        "--tokenize",
        action="store_true",
        help="lower-case, normalise and tokenise as Multi30k does",
    )
    state.add_argument(
        "--tokenized",
        action="store_true",
        help="that has been done; lines that show otherwise are converted, and counted",
    )

    images = parser.add_argument_group("images")
    images.add_argument(
        "--images",
        action="append",
        default=[],
        metavar="SPLIT=LIST",
        help="each sentence's image name, one a line; an empty line for none",
    )
    images.add_argument(
        "--features",
        action="append",
        default=[],
        metavar="[SPLIT=]PATH",
        help="an images.h5, a .npy with --feature-names, or a folder of SPLIT.npy; "
        "with SPLIT=, a .npy that has one row for each sentence",
    )
    images.add_argument(
        "--feature-names", type=Path, metavar="FILE", help="the image of each row of the .npy"
    )
    images.add_argument(
        "--extractor", default="", metavar="NAME", help="what made the features, such as resnet50"
    )
    return text, state


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.data.prepare import prepare

    text, images = corpus_inputs(args)
    prepare(
        replace(text, case_marks=args.case_marks, split_digits=args.split_digits),
        images,
        args.output,
    )


def corpus_inputs(args: argparse.Namespace) -> tuple["TextInputs", "ImageInputs"]:
    from fairseq_mmvnmt.data.prepare_images import ImageInputs
    from fairseq_mmvnmt.data.prepare_text import TextInputs

    standard = [f"{name}={path}" for name in _STANDARD_SPLITS if (path := getattr(args, name))]
    prefixes = by_name("--split", standard + args.split)
    shared = [value for value in args.features if "=" not in value or Path(value).exists()]
    if len(shared) > 1:
        raise InputError("--features may be given once without SPLIT=, and once for each split.")
    text = TextInputs(
        args.source_lang,
        args.target_lang,
        prefixes,
        args.tokenize,
        args.tokenized,
        args.vocab_size,
        args.max_subwords,
        args.accept_corpus,
    )
    images = ImageInputs(
        lists=by_name("--images", args.images),
        split_features=by_name("--features", (v for v in args.features if v not in shared)),
        features=Path(shared[0]) if shared else None,
        names=args.feature_names,
        extractor=args.extractor,
    )
    return text, images
