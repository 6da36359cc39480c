"""`mmvnmt rescore apply`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.output import add_output, check_second_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.weights import Models, Weights
from fairseq_mmvnmt.text.form.spelling import unescape
from fairseq_mmvnmt.text.lines import open_for_writing
from fairseq_mmvnmt.text.nbest.merging import merged


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "apply",
        help="print the chosen translation of each sentence",
        description="With neither --weights nor --mapping, print one list's own best.",
    )
    parser.set_defaults(run=lambda args: deliver(_choices(args), args))
    arguments.add_lists(parser)
    method = parser.add_mutually_exclusive_group()
    method.add_argument("--weights", type=Path, metavar="W.json", help="from `rescore tune`")
    method.add_argument("--mapping", type=Path, metavar="MAP.npz", help="choose by cosine alone")
    arguments.add_feature_inputs(parser)
    parser.add_argument(
        "--reranked", type=Path, metavar="FILE", help="also write a Moses list with every feature"
    )
    parser.add_argument(
        "--explain", action="store_true", help="say why each won, on standard error"
    )
    add_output(parser)


def _choices(args: argparse.Namespace) -> Iterator[str]:
    lists = arguments.inputs(args)
    if args.weights:
        weights = Weights.load(args.weights)
        if len(weights.top) != len(args.nbest):
            raise InputError(
                f"{args.weights} was tuned on {len(weights.top)} lists, not {len(args.nbest)}."
            )
        lists = replace(
            lists,
            top=lists.top if args.top else weights.top,
            per_sentence=lists.per_sentence if args.per_sentence else weights.per_sentence,
            unescape=args.unescape or weights.unescape,
            spelling=None if args.unescape else weights.spelling,
        )
    elif args.mapping:
        models = Models(mapping=HashedFile.of(args.mapping))
        weights = Weights({"cosine": 1}, [], models, lists.top, lists.unescape)
    elif len(args.nbest) > 1 or args.explain or args.reranked or args.column:
        raise InputError(
            "Several lists, --explain, --reranked and --column need --weights or --mapping."
        )
    else:
        written = (sentence.systems[0][0].text for sentence in merged(replace(lists, top=[1])))
        yield from map(unescape, written) if args.unescape else written
        return
    check_second_output("--reranked", args.reranked, args)

    from fairseq_mmvnmt.rescoring.applying import rankings

    with ExitStack() as stack:
        if args.reranked:
            partial = stack.enter_context(new_file(args.reranked, args.overwrite))
            reranked = stack.enter_context(open_for_writing(partial))
        for ranking in rankings(arguments.feature_sources(args, lists, weights.models), weights):
            if args.reranked:
                reranked.writelines(f"{line}\n" for line in ranking.as_moses_list())
            if args.explain:
                print(*ranking.explained(), sep="\n", file=sys.stderr)
            yield ranking.best
