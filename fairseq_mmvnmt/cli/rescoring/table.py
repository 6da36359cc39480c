"""`mmvnmt rescore table`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.models import add_user_dir
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments, features
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.merging import merged


def add_parser(actions: Any) -> None:
    parser = actions.add_parser("table", help="print Sahashi et al.'s table and histograms")
    parser.set_defaults(run=lambda args: deliver(_table(args), args))
    for system in ("smt", "nmt"):
        parser.add_argument(f"--{system}", required=True, nargs="+", type=Path, metavar="LIST")
    parser.add_argument("--source", required=True, type=Path, metavar="SRC")
    parser.add_argument(
        "--smt-sizes",
        default=[1, 30, 100, 1000],
        nargs="+",
        type=positive,
        metavar="N",
        help="how many SMT candidates each column has (default: 1 30 100 1000)",
    )
    arguments.add_reading(parser)
    arguments.add_bleu(parser)
    parser.add_argument(
        "--mapping",
        default=[],
        action="extend",
        nargs="+",
        type=Path,
        metavar="MAP.npz",
        help="each adds a row",
    )
    features.add_sentence_encoder(parser)
    features.add_no_cache(parser)
    add_user_dir(parser)
    add_output(parser)


def _table(args: argparse.Namespace) -> Iterator[str]:
    if not (args.mapping or args.sentence_encoder):
        raise InputError("The table needs a --mapping, a --sentence-encoder, or both.")
    from fairseq_mmvnmt.rescoring.cache import Cache
    from fairseq_mmvnmt.rescoring.feature import Context
    from fairseq_mmvnmt.rescoring.features.sentence_cosine import SentenceCosine
    from fairseq_mmvnmt.rescoring.input_images import InputImages
    from fairseq_mmvnmt.rescoring.mapping import Mapping
    from fairseq_mmvnmt.rescoring.paper_table import paper_table

    args.nbest, args.top = [args.smt, args.nmt], [max(args.smt_sizes), 1]
    lists = arguments.inputs(args)
    mappings = [Mapping.load(path) for path in args.mapping]
    encoders = [SentenceCosine.named(args.sentence_encoder)] if args.sentence_encoder else []
    context = Context(InputImages.none(), Cache(not args.no_cache), args.source)
    bleu = arguments.candidate_bleu(args)
    yield from paper_table(merged(lists), mappings, encoders, context, bleu, args.smt_sizes)
