"""`mmvnmt export`."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_output_file
from fairseq_mmvnmt.cli.models import add_path
from fairseq_mmvnmt.errors import InputError

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "export",
        help="write a model as one folder that needs no data folder",
        description="Write the weights, their description and the preparation of text. Any "
        "command's --path then takes that folder alone.",
    )
    parser.set_defaults(run=run)
    add_path(parser).add_argument(
        "--extractor", metavar="NAME", help="what made its features, if it does not record that"
    )
    either = parser.add_mutually_exclusive_group()
    add_half(either)
    either.add_argument(
        "--weights",
        type=Path,
        metavar="W.json",
        help="from `rescore tune` on this model's lists; the folder then rescores what it finds",
    )
    add_output_file(parser, "MODEL")


def add_half(parser: Any) -> None:
    parser.add_argument(
        "--half", action="store_true", help="store the weights as float16, at half the size"
    )


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.images.extractor_names import full_name
    from fairseq_mmvnmt.portable.exported import export
    from fairseq_mmvnmt.portable.loading import load_bundle

    bundle = load_bundle(args.path, args.data)
    for model in bundle.models:
        if kind := model.description.feature_kind:
            extractor = full_name(args.extractor) if args.extractor else kind.extractor
            if kind.extractor not in (None, extractor):
                raise InputError(f"The model takes {kind}, not from {extractor!r}.")
            if extractor is None:
                logger.warning("the model cannot take photographs, as no --extractor is recorded")
            facts = replace(model.description.facts, image_extractor=extractor or "")
            model.description = replace(model.description, facts=facts)
    if args.weights is None:
        export(bundle, args.output, args.overwrite, args.half)
        return
    from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
    from fairseq_mmvnmt.rescoring.packing import export_with_weights

    members = [HashedFile.of_model(location, args.data) for location in args.path]
    export_with_weights(bundle, members, args.weights, args.output, args.overwrite)
