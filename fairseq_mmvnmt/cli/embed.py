"""`mmvnmt embed`."""

import argparse
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import add_output_file
from fairseq_mmvnmt.files import new_file


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "embed",
        help="export sentence vectors and z",
        description="Write the arrays source, z_mean and z_log_variance, with a row a sentence.",
    )
    parser.set_defaults(run=run)
    models.add_model(parser)
    models.add_sentences(parser)
    add_output_file(parser, "FILE.npz")


def run(args: argparse.Namespace) -> None:
    import numpy as np

    with new_file(args.output, args.overwrite) as partial, partial.open("wb") as file:
        sentences = models.given_sentences(args)
        translator = models.load_translator(args)
        images = models.checked_input(args, translator, sentences)
        np.savez(file, **vars(translator.embed(sentences, images)))
