"""`mmvnmt average`."""

import argparse
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_output_file, positive
from fairseq_mmvnmt.cli.models import add_user_dir
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "average",
        help="average the weights of checkpoints from one run",
        description="Write a checkpoint with the mean weights, and no optimiser.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PT", help="or a --save-dir")
    parser.add_argument(
        "--last",
        type=positive,
        metavar="N",
        help="from a folder, its newest N numbered checkpoints",
    )
    add_user_dir(parser)
    add_output_file(parser, "OUT.pt")


def run(args: argparse.Namespace) -> None:
    if bool(args.last) != args.paths[0].is_dir() or (args.last and args.paths[1:]):
        raise InputError("Name the checkpoints, or one folder with --last N.")
    with new_file(args.output, args.overwrite) as partial:
        from fairseq_mmvnmt.portable.averaging import average, newest_checkpoints

        average(newest_checkpoints(args.paths[0], args.last) if args.last else args.paths, partial)
