"""Arguments that the actions share."""

import argparse
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import by_name, positive
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.merging import Inputs

if TYPE_CHECKING:
    from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu
    from fairseq_mmvnmt.rescoring.features import FeatureSources
    from fairseq_mmvnmt.rescoring.weights import Models

logger = logging.getLogger(__name__)


def add_lists(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("lists")
    group.add_argument(
        "--nbest",
        required=required,
        action="append",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="one system's list, or its shards; repeat the option for each system",
    )
    group.add_argument(
        "--top",
        nargs="+",
        type=positive,
        metavar="N",
        help="take each list's first N, or one N a list",
    )
    add_unescape(group)
    group.add_argument("--source", type=Path, metavar="SRC", help="the text that was translated")


def add_unescape(parser: Any) -> None:
    parser.add_argument(
        "--unescape", action="store_true", help="turn &apos; and the like into text"
    )


def add_references(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--reference",
        required=required,
        action="extend",
        nargs="+",
        type=Path,
        metavar="REF",
        help="one translation a line; there may be several files",
    )


def add_bleu(parser: argparse.ArgumentParser, of_sentences: bool = True) -> None:
    add_references(parser)
    parser.add_argument(
        "--tokenize",
        choices=["none", "13a", "intl", "char", "zh"],
        help="sacrebleu's (default: none if the references look tokenised, else 13a)",
    )
    parser.set_defaults(smooth="exp")
    if of_sentences:
        parser.add_argument(
            "--smooth", choices=["exp", "none"], help="sacrebleu's, or none as in multi-bleu.perl"
        )


def add_feature_inputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("features")
    group.add_argument("--images", type=Path, metavar="LIST", help="each sentence's image name")
    group.add_argument("--image-features", type=Path, metavar="H5", help="default: DATA/images.h5")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="your own feature: a number for each line of `rescore merge`",
    )
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def inputs(args: argparse.Namespace) -> Inputs:
    top: Sequence[int | None] = args.top or [None]
    if len(top) not in (1, len(args.nbest)):
        raise InputError(f"--top takes one number, or one for each of the {len(args.nbest)} lists.")
    return Inputs(
        lists=args.nbest,
        top=list(top) * (len(args.nbest) // len(top)),
        unescape=args.unescape,
        source=args.source,
        references=getattr(args, "reference", None) or (),
        images=getattr(args, "images", None),
    )


def candidate_bleu(args: argparse.Namespace) -> "CandidateBleu":
    from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu
    from fairseq_mmvnmt.evaluation.text_form import guess_tokenizer

    if args.tokenize is None and args.reference[0].is_fifo():
        raise InputError(f"{args.reference[0]} can be read only once, so pass --tokenize.")
    tokenize = args.tokenize or guess_tokenizer(read_lines(args.reference[0]))
    logger.info(f"BLEU is case-sensitive, with --tokenize {tokenize}")
    return CandidateBleu(tokenize, args.smooth == "exp")


def feature_sources(args: argparse.Namespace, lists: Inputs, models: "Models") -> "FeatureSources":
    from fairseq_mmvnmt.rescoring.cache import Cache, default_cache
    from fairseq_mmvnmt.rescoring.features import FeatureSources

    columns = by_name("--column", args.column)
    if odd := [name for name in columns if not re.fullmatch(r"[\w-]+", name)]:
        raise InputError(f"{odd[0]!r} cannot name a column; use letters, digits, _ and -.")
    cache = Cache(None if args.no_cache else default_cache())
    return FeatureSources(lists, models, columns, args.image_features, cache)
