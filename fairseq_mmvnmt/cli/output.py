"""Where a command's results go."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from fairseq_mmvnmt.cli.arguments import add_output_file
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import write_lines


def add_output(parser: argparse.ArgumentParser) -> None:
    add_output_file(parser, "FILE", required=False)


def check_second_output(option: str, path: Path | None, args: argparse.Namespace) -> None:
    if path and args.output and path.resolve() == args.output.resolve():
        raise InputError(f"{option} and -o must be different files.")


def print_lines(lines: Iterable[str]) -> None:
    """UTF-8 in any locale. Nothing is printed unless all the lines come without a fault."""
    with tempfile.SpooledTemporaryFile(2**24) as held:
        for line in lines:
            held.write(f"{line}\n".encode())
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
    sys.stdout.flush()


def deliver(lines: Iterable[str], args: argparse.Namespace) -> None:
    """Pass a generator, so that an existing output is refused before any work is done."""
    if args.output is None:
        print_lines(lines)
        return
    with new_file(args.output, args.overwrite) as partial:
        write_lines(partial, lines)
