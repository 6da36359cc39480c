"""Arguments that several subcommands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from fairseq_mmvnmt.errors import InputError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def by_name(flag: str, values: Iterable[str]) -> dict[str, Path]:
    paths = {}
    for value in values:
        split, _, path = value.partition("=")
        if not path:
            raise InputError(f"{flag} takes NAME=PATH, not {value!r}.")
        if split in paths:
            raise InputError(f"{flag} names {split} twice.")
        paths[split] = Path(path)
    return paths


def named_files(flag: str, groups: Iterable[list[str]]) -> dict[str, list[Path]]:
    """Each group is a name and its files."""
    files = {}
    for name, *paths in groups:
        if not paths:
            raise InputError(f"{flag} takes a name and then its files, not only {name!r}.")
        if Path(name).is_file() and name not in paths:
            raise InputError(f"{flag} takes a name before its files, and {name} is a file.")
        if name in files:
            raise InputError(f"{name!r} is given twice.")
        files[name] = list(map(Path, paths))
    return files


def add_seed(parser: argparse._ActionsContainer) -> None:
    def seed(text: str) -> int:
        if not text.isdecimal() or int(text) >= 2**32:
            raise argparse.ArgumentTypeError(f"must be a whole number below 2**32, not {text!r}")
        return int(text)

    parser.add_argument("--seed", type=seed, default=1, help="for every random draw (default: 1)")


def add_output_file(parser: argparse.ArgumentParser, kind: str, required: bool = True) -> None:
    default = None if required else "default: standard output"
    parser.add_argument("-o", "--output", required=required, type=Path, metavar=kind, help=default)
    parser.add_argument("--overwrite", action="store_true", help="replace the output file")


def add_device(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def chosen_device(args: argparse.Namespace) -> str:
    from fairseq_mmvnmt.modules.kernels import default_device

    return "cpu" if args.cpu else default_device()
