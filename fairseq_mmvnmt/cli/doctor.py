"""`mmvnmt doctor`."""

import argparse
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.models import add_path
from fairseq_mmvnmt.diagnosis.findings import Finding, check
from fairseq_mmvnmt.errors import InputError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "doctor",
        help="find what is wrong with this installation or a data folder",
        description="Check the installation, and any data folder and models. The exit status "
        "is 1 if there is a FAULT; a note concerns something optional, or worth knowing.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("folder", nargs="?", type=Path, metavar="DATA")
    parser.add_argument("--image-features", type=Path, metavar="PATH", help="default: DATA's own")
    add_path(parser, required=False)
    parser.add_argument(
        "--accept-corpus", action="store_true", help="as in prepare: the text's faults are notes"
    )


def run(args: argparse.Namespace) -> None:
    args.data = args.data or args.folder
    if args.image_features and not args.data:
        raise InputError("--image-features needs a data folder to be checked against.")
    faults = 0
    for verdict, subject, text in _findings(args):
        first, _, rest = text.partition("\n")
        print(f"{verdict:<7}{subject}: {first}\n{textwrap.indent(rest, ' ' * 7)}".rstrip())
        faults += verdict == "FAULT"
    if faults:
        raise InputError(f"{faults} of the checks failed.")


def _findings(args: argparse.Namespace) -> Iterator[Finding]:
    from fairseq_mmvnmt.diagnosis.environment import examine_environment

    found = list(examine_environment())
    yield from found
    if any(finding.verdict == "FAULT" for finding in found):
        return
    from fairseq_mmvnmt.diagnosis.data_folder import examine_folder
    from fairseq_mmvnmt.diagnosis.model import examine_model
    from fairseq_mmvnmt.images.source import ImageSource

    images = ImageSource(args.image_features, data=args.data)
    if args.data:
        yield from examine_folder(args.data, images, args.accept_corpus)
    for location in args.path or ():
        yield check(location, partial(examine_model, location, images), "")
