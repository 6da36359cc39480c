"""`mmvnmt rescore map`."""

import argparse
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_output_file, add_seed, positive
from fairseq_mmvnmt.cli.models import add_user_dir
from fairseq_mmvnmt.cli.rescoring import arguments
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file


def add_parser(actions: Any) -> None:
    parser = actions.add_parser(
        "map",
        help="fit the map between source and target sentence vectors",
        description="Fit a map on the training pairs. The contrastive kind also takes n-best "
        "lists of some training sentences, whose candidates are its hard negatives.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("--data", required=True, type=Path, help="has train and valid")
    parser.add_argument("--forward", required=True, metavar="MODEL", help="reads the source")
    parser.add_argument("--backward", required=True, metavar="MODEL", help="reads the target")
    parser.add_argument(
        "--backward-data", type=Path, metavar="DATA", help="if its folder is another"
    )
    parser.add_argument("--kind", choices=["linear", "mlp", "contrastive"], default="linear")
    parser.add_argument("--pooling", choices=["mean", "last"], default="mean")
    parser.add_argument("--epochs", type=positive, default=20, help="at most (default: 20)")
    add_seed(parser)
    add_user_dir(parser)
    arguments.add_lists(parser, required=False)
    arguments.add_references(parser, required=False)
    add_output_file(parser, "MAP.npz")


def run(args: argparse.Namespace) -> None:
    given = [args.nbest, args.source, args.reference]
    if not (all(given) if args.kind == "contrastive" else not any(given)):
        raise InputError(
            "--kind contrastive, and no other, takes --nbest, --source and --reference."
        )
    with new_file(args.output, args.overwrite) as partial:
        from fairseq_mmvnmt.rescoring.hashed_file import HashedFile

        forward = HashedFile.of_model(args.forward, args.data)
        backward = HashedFile.of_model(args.backward, args.backward_data or args.data)

        from fairseq_mmvnmt.rescoring.fitting import fit_mapping

        lists = arguments.inputs(args) if args.nbest else None
        mapping = fit_mapping(
            args.kind, args.pooling, forward, backward, lists, args.epochs, args.seed
        )
        mapping.save(partial, args.output.parent)
