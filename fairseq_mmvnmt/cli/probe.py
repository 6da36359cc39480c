"""`mmvnmt probe`."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import chosen_device, positive
from fairseq_mmvnmt.cli.output import add_output, deliver


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "probe",
        help="find out whether a model uses the image",
        description="Compare real, shuffled, noise and no images on the sentences that have one.",
    )
    parser.set_defaults(run=lambda args: deliver(_report(args), args))
    models.add_model(parser)
    parser.add_argument("--split", "--gen-subset", default="valid", help="default: valid")
    parser.add_argument("--image-features", metavar="PATH", help="default: DATA/images.h5")
    parser.add_argument("--beam", type=positive, default=12, help="default: 12")
    parser.add_argument("--top", type=positive, default=5, help="sentences to show (default: 5)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_output(parser)


def _report(args: argparse.Namespace) -> Iterator[str]:
    from fairseq_mmvnmt.evaluation.probe import probe
    from fairseq_mmvnmt.evaluation.probe_text import describe
    from fairseq_mmvnmt.inference.engine import Engine

    engine = Engine.load(
        args.path.split(":"),
        args.data,
        chosen_device(args),
        args.seed,
        source_mask=args.source_mask,
        image_features=args.image_features,
    )
    result = probe(engine, args.split, args.beam, args.top)
    if args.json:
        yield json.dumps(asdict(result), indent=2, ensure_ascii=False)
    else:
        yield from describe(result)
