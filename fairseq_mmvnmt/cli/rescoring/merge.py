"""`mmvnmt rescore merge`."""

import argparse
from collections.abc import Iterator
from typing import Any

from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments
from fairseq_mmvnmt.text.nbest.merging import merged


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "merge", help="print each distinct candidate after its sentence's number and a tab"
    )
    parser.set_defaults(run=lambda args: deliver(_candidates(args), args))
    arguments.add_lists(parser)
    add_output(parser)


def _candidates(args: argparse.Namespace) -> Iterator[str]:
    for sentence in merged(arguments.inputs(args)):
        yield from (f"{sentence.number}\t{text}" for text in sentence.texts)
