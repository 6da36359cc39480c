"""`mmvnmt distinctions`."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_seed, positive
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_aligned
from fairseq_mmvnmt.text.nbest.not_text import read_sentences


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "distinctions",
        help="find the choices of word that the image predicts",
        description="List the choices between two target words of which the image tells more "
        "than the source does, and the stated ones that a table for `mmvnmt ambiguate` could hide.",
    )
    parser.set_defaults(run=lambda args: deliver(_report(args), args))
    parser.add_argument("-s", "--source-lang", required=True, metavar="LANG")
    parser.add_argument("-t", "--target-lang", required=True, metavar="LANG")
    parser.add_argument("--train", required=True, metavar="PREFIX", help="PREFIX.LANG")
    parser.add_argument(
        "--images", type=Path, metavar="LIST", help="one for each sentence; an empty line for none"
    )
    parser.add_argument(
        "--image-features",
        type=Path,
        metavar="PATH",
        help="an images.h5, or a .npy with a row for each sentence",
    )
    parser.add_argument(
        "--image-mode", choices=["real", "shuffled"], help="shuffled is a control (default: real)"
    )
    parser.add_argument(
        "--fdr", type=_rate, default=0.05, help="the false discovery rate (default: 0.05)"
    )
    parser.add_argument("--top", type=positive, default=15, help="of each list (default: 15)")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--json", action="store_true", help="print all findings as JSON")
    instead.add_argument(
        "--draft",
        nargs="+",
        metavar="WORD",
        help="only print a table that hides these source words",
    )
    add_seed(parser)
    add_output(parser)


def _rate(text: str) -> float:
    if not 0.01 <= float(text) <= 0.5:
        raise argparse.ArgumentTypeError(f"must be from 0.01 to 0.5, not {text!r}")
    return float(text)


def _report(args: argparse.Namespace) -> Iterator[str]:
    if not (args.draft or args.image_features):
        raise InputError("The search needs --image-features. `mmvnmt features extract` makes them.")
    from fairseq_mmvnmt.ambiguity.discovery.corpus import LinkedCorpus
    from fairseq_mmvnmt.ambiguity.discovery.draft import draft_table
    from fairseq_mmvnmt.ambiguity.discovery.search import find_distinctions
    from fairseq_mmvnmt.ambiguity.discovery.text import describe
    from fairseq_mmvnmt.data.prepare_text import TextInputs, find_files
    from fairseq_mmvnmt.images.source import ImageSource

    languages = args.source_lang, args.target_lang
    if args.source_lang == args.target_lang:
        raise InputError("-s and -t must be different languages.")
    source, target = find_files(TextInputs(*languages, {"train": args.train}), "train").values()
    sources = list(read_sentences(source))
    targets = read_aligned(target, len(sources), read_sentences)
    if args.draft:
        yield from draft_table(LinkedCorpus(sources, targets), languages, args.draft)
        return
    images = ImageSource(args.image_features, listed=args.images).of_input(len(sources), source, ())
    if args.image_mode == "shuffled":
        images = images.shuffled(args.seed)
    result = find_distinctions(sources, targets, images, args.fdr, args.seed)
    if args.json:
        yield json.dumps(asdict(result), indent=2, ensure_ascii=False)
    else:
        yield from describe(result, args.top)
