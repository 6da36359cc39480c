"""`mmvnmt translate`."""

import argparse
import math
import sys
from collections.abc import Iterator
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.output import add_output, deliver, print_lines
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import STDIN, read_lines


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "translate",
        help="translate sentences with their photographs",
        description="Print a translation for each sentence. With --nbest or --samples, each line "
        "is a sentence's number from 0, a score and a translation, with tabs between them.",
    )
    parser.set_defaults(run=run)
    models.add_model(parser)
    models.add_sentences(parser)
    search = parser.add_argument_group("search")
    search.add_argument("--beam", type=positive, default=12, help="default: 12")
    search.add_argument("--lenpen", type=float, default=1, help="length penalty (default: 1)")
    several = search.add_mutually_exclusive_group()
    several.add_argument("--nbest", type=positive, metavar="N", help="print the N best")
    several.add_argument("--samples", type=positive, metavar="N", help="draw z N times")
    search.add_argument(
        "--scale", type=float, default=1, help="with --samples, times z's deviation (default: 1)"
    )
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    if not (math.isfinite(args.lenpen) and math.isfinite(args.scale)):
        raise InputError("--lenpen and --scale must be finite.")
    if args.sentences or args.input or args.images or args.output or not sys.stdin.isatty():
        deliver(_all_at_once(args), args)
        return
    translator, images = models.load_translator(args), models.read_images(args, 1)
    print("Type a sentence a line, and end with Ctrl-D.", file=sys.stderr)
    for sentence in read_lines(STDIN):
        print_lines(_translations(translator, [sentence], images, args))


def _all_at_once(args: argparse.Namespace) -> Iterator[str]:
    sentences = models.read_sentences(args)
    images = models.read_images(args, len(sentences))
    yield from _translations(models.load_translator(args), sentences, images, args)


def _translations(
    translator: Any, sentences: list[str], images: list[str | None], args: argparse.Namespace
) -> Iterator[str]:
    options = {"beam": args.beam, "length_penalty": args.lenpen}
    if args.samples:
        found = translator.sample(sentences, images, args.samples, scale=args.scale, **options)
    else:
        found = translator.nbest(sentences, images, args.nbest or 1, **options)
    for number, translations in enumerate(found):
        for one in translations:
            yield (
                f"{number}\t{one.score:.4f}\t{one.text}" if args.nbest or args.samples else one.text
            )
