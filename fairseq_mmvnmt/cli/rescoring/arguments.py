"""Arguments that the actions share."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.text_options import add_tokenize_and_case, add_trust_order
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.merging import Inputs

if TYPE_CHECKING:
    from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu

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
    add_reading(group)
    group.add_argument("--source", type=Path, metavar="SRC", help="the text that was translated")


def add_reading(parser: Any) -> None:
    parser.add_argument(
        "--per-sentence",
        nargs="+",
        type=positive,
        metavar="N",
        help="lists without sentence numbers have N lines for each, or one N a list",
    )
    add_trust_order(parser)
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
    add_tokenize_and_case(parser)
    parser.set_defaults(smooth="exp")
    if of_sentences:
        parser.add_argument(
            "--smooth", choices=["exp", "none"], help="sacrebleu's, or none as in multi-bleu.perl"
        )


def inputs(args: argparse.Namespace) -> Inputs:
    scores_bleu = "tokenize" in args
    return Inputs(
        lists=args.nbest,
        top=_for_each_list("--top", args.top, len(args.nbest)),
        unescape=args.unescape,
        source=args.source,
        references=getattr(args, "reference", None) or (),
        images=getattr(args, "images", None),
        per_sentence=_for_each_list("--per-sentence", args.per_sentence, len(args.nbest)),
        check_tokens=scores_bleu and not args.tokenize,
        check_case=scores_bleu and not args.case,
        check_order=not args.trust_order,
    )


def _for_each_list(option: str, given: Sequence[int] | None, lists: int) -> list[int | None]:
    if given and len(given) not in (1, lists):
        raise InputError(f"{option} takes one number, or one for each of the {lists} lists.")
    return [given[i % len(given)] if given else None for i in range(lists)]


def candidate_bleu(args: argparse.Namespace) -> "CandidateBleu":
    from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu

    if args.tokenize is None and args.reference[0].is_fifo():
        raise InputError(f"{args.reference[0]} can be read only once, so pass --tokenize.")
    tokenize = args.tokenize or bleu_tokenizer(read_lines(args.reference[0]))
    logger.info(f"BLEU is scored with --case {args.case or 'mixed'} --tokenize {tokenize}")
    return CandidateBleu(tokenize, args.smooth == "exp", args.case == "lower")
