"""Arguments that several subcommands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from fairseq_mmvnmt.errors import InputError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def by_split(flag: str, values: Iterable[str]) -> dict[str, Path]:
    paths = {}
    for value in values:
        split, _, path = value.partition("=")
        if not path:
            raise InputError(f"{flag} takes SPLIT=PATH, such as train={value}.")
        if split in paths:
            raise InputError(f"{flag} names {split} twice.")
        paths[split] = Path(path)
    return paths


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def chosen_device(args: argparse.Namespace) -> str:
    import torch

    return "cuda" if torch.cuda.is_available() and not args.cpu else "cpu"
