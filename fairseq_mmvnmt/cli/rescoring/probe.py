"""`mmvnmt rescore probe`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.images import image_source
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments, features
from fairseq_mmvnmt.cli.rescoring.chooser import add_chooser, chooser
from fairseq_mmvnmt.errors import InputError


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "probe",
        help="measure how often the choice follows the photograph",
        description="Choose among the lists for a contrastive set's sources or, with no --nbest, "
        "between the set's own two translations.",
    )
    parser.set_defaults(run=lambda args: deliver(_report(args), args))
    parser.add_argument(
        "--contrastive",
        required=True,
        type=Path,
        metavar="FOLDER",
        help="a set laid out as CoMMuTE or DejaVu",
    )
    arguments.add_lists(parser, required=False)
    add_chooser(parser)
    add_output(parser)


def _report(args: argparse.Namespace) -> Iterator[str]:
    if args.source or args.image or args.images or args.column:
        raise InputError(
            "A contrastive set has its own sentences and a list of photographs, so it takes no "
            "--source, --image, --images or --column."
        )
    from fairseq_mmvnmt.rescoring.contrastive_lines import measure, read_lines_of

    args.nbest = args.nbest or []
    parts = read_lines_of(args.contrastive, args.languages, image_source(args), bool(args.nbest))
    weights, lists = chooser(args, arguments.inputs(args))
    weights = weights.in_use()
    context = features.context(args, weights.features)
    for label, share in measure(parts, weights, lists, context).items():
        yield f"{share}  {label}"
