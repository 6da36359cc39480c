"""`mmvnmt rescore apply`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.output import add_output, check_second_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments, features
from fairseq_mmvnmt.cli.rescoring.chooser import add_chooser, chooser
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.form.spelling import unescape
from fairseq_mmvnmt.text.lines import open_for_writing
from fairseq_mmvnmt.text.nbest.merging import merged


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "apply",
        help="print the chosen translation of each sentence",
        description="Without --weights, one feature alone chooses. With no feature either, print "
        "one list's own best.",
    )
    parser.set_defaults(run=lambda args: deliver(_choices(args), args))
    arguments.add_lists(parser)
    add_chooser(parser)
    parser.add_argument(
        "--reranked", type=Path, metavar="FILE", help="also write a Moses list with every feature"
    )
    parser.add_argument(
        "--explain", action="store_true", help="say why each won, on standard error"
    )
    add_output(parser)


def _choices(args: argparse.Namespace) -> Iterator[str]:
    lists = arguments.inputs(args)
    if not (args.weights or features.names_features(args)):
        if len(args.nbest) > 1 or args.explain or args.reranked or args.column:
            raise InputError(
                "Several lists, --explain, --reranked and --column need --weights or a feature, "
                "such as --mapping."
            )
        written = (sentence.systems[0][0].text for sentence in merged(replace(lists, top=[1])))
        yield from map(unescape, written) if args.unescape else written
        return
    check_second_output("--reranked", args.reranked, args)

    from fairseq_mmvnmt.rescoring.applying import rankings

    weights, lists = chooser(args, lists)
    weights = weights if args.reranked else weights.in_use()
    candidates = features.candidates(args, lists, features.context(args, weights.features))
    with ExitStack() as stack:
        if args.reranked:
            partial = stack.enter_context(new_file(args.reranked, args.overwrite))
            reranked = stack.enter_context(open_for_writing(partial))
        for ranking in rankings(candidates, weights, lists.check_order):
            if args.reranked:
                reranked.writelines(f"{line}\n" for line in ranking.as_moses_list())
            if args.explain:
                print(*ranking.explained(), sep="\n", file=sys.stderr)
            yield ranking.best
