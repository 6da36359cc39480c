"""`mmvnmt rescore search`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.rescoring.features import add_languages
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "search",
        help="write lists with a Hugging Face translation model",
        description="Each line is a sentence's number from 0, a score and a translation, with tabs "
        "between them. For this plugin's models, use `mmvnmt translate --nbest`.",
    )
    parser.set_defaults(run=lambda args: deliver(_lists(args), args))
    parser.add_argument("--model", required=True, metavar="NAME", help="OWNER/NAME, or a folder")
    add_languages(parser)
    parser.add_argument("-i", "--source", required=True, type=Path, metavar="SRC")
    parser.add_argument(
        "--beam", type=positive, default=12, help="and the length of a list (default: 12)"
    )
    add_output(parser)


def _lists(args: argparse.Namespace) -> Iterator[str]:
    from fairseq_mmvnmt.inference.engine import MAX_BEAM

    if not 2 <= args.beam <= MAX_BEAM:
        raise InputError(f"--beam must be from 2 to {MAX_BEAM:,}, not {args.beam:,}.")
    sources = list(read_lines(args.source))

    from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
    from fairseq_mmvnmt.rescoring.pretrained.text_models import TranslationModel

    model = TranslationModel(Pretrained.named(args.model), args.languages or ())
    for number, entries in enumerate(model.search(sources, args.beam, args.source)):
        yield from (f"{number}\t{entry.score:.4f}\t{entry.text}" for entry in entries)
