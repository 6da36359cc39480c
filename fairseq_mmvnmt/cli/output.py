"""Where a command's results go."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import write_lines


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output file")


def print_lines(lines: Iterable[str]) -> None:
    """UTF-8 in any locale. Nothing is printed unless all the lines come without a fault."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.flush()


def deliver(lines: Iterable[str], args: argparse.Namespace) -> None:
    """Pass a generator, so that an existing output is refused before any work is done."""
    if args.output is None:
        print_lines(lines)
        return
    with new_file(args.output, args.overwrite) as partial:
        write_lines(partial, lines)
