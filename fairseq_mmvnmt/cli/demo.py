"""`mmvnmt demo`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "demo",
        help="prepare, train, translate and rescore a small synthetic corpus",
        description="Run the whole job on a generated corpus, through the real commands.",
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="keep the files and logs here"
    )


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.demo.job import run_demo

    if args.output is None:
        with tempfile.TemporaryDirectory(prefix="mmvnmt-demo-") as folder:
            print(run_demo(Path(folder)))
        return
    args.output.mkdir(parents=True, exist_ok=True)
    if any(args.output.iterdir()):
        raise InputError(f"{args.output} is not empty.")
    print(run_demo(args.output))
