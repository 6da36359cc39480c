"""`mmvnmt rescore tune`."""

import argparse
import math
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_output_file, add_seed, positive
from fairseq_mmvnmt.cli.models import members
from fairseq_mmvnmt.cli.output import print_lines
from fairseq_mmvnmt.cli.rescoring import arguments
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile, check_opposite
from fairseq_mmvnmt.rescoring.list_profiles import Profiler
from fairseq_mmvnmt.rescoring.weights import Models, Weights
from fairseq_mmvnmt.text.nbest.reading import name_of


def add_parser(actions: Any) -> None:
    parser = actions.add_parser("tune", help="learn feature weights for BLEU on validation lists")
    parser.set_defaults(run=run)
    arguments.add_lists(parser)
    arguments.add_bleu(parser, of_sentences=False)
    models = parser.add_argument_group("models, each optional; A:B makes an ensemble")
    for flag, text in (
        ("--forward", "scores the candidate, given the source"),
        ("--backward", "scores the source, given the candidate"),
    ):
        models.add_argument(flag, type=members, default=[], metavar="MODEL", help=text)
    models.add_argument("--data", type=Path, help="the folder that checkpoints were trained on")
    models.add_argument("--backward-data", type=Path, metavar="DATA", help="if that is another")
    models.add_argument("--mapping", type=Path, metavar="MAP.npz", help="from `rescore map`")
    arguments.add_feature_inputs(parser)
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave features out, such as cosine or 'list1.LM*'",
    )
    parser.add_argument("--l2", type=float, default=0.01, help="regularisation (default: 0.01)")
    parser.add_argument(
        "--folds", type=positive, default=5, help="of cross-validation (default: 5)"
    )
    add_seed(parser)
    add_output_file(parser, "W.json")


def run(args: argparse.Namespace) -> None:
    if not 0 < args.l2 < math.inf:
        raise InputError(f"--l2 must be above 0, not {args.l2}.")
    with new_file(args.output, args.overwrite) as partial:
        lists = arguments.inputs(args)
        models = Models(
            _ensemble(args.forward, args.data),
            _ensemble(args.backward, args.backward_data or args.data),
            args.mapping and HashedFile.of(args.mapping),
        )

        from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT
        from fairseq_mmvnmt.rescoring.features import with_features
        from fairseq_mmvnmt.rescoring.tuning import tune

        if models.forward and models.backward:
            check_opposite(models.forward[0], models.backward[0])
        profiler = Profiler(list(map(name_of, lists.lists)))
        featured = profiler.watch(with_features(arguments.feature_sources(args, lists, models)))
        bleu = arguments.candidate_bleu(args)
        tuned = tune(featured, bleu, args.without, args.l2, args.folds, args.seed)
        weights = Weights(
            tuned.weights,
            tuned.optional,
            models.used_by(tuned.weights),
            lists.top,
            lists.unescape,
            lists.per_sentence,
            profiler.profiles(),
        )
        weights.save(partial, args.output.parent)

    gain = tuned.held_out - max(tuned.own_bests)
    shown = gain > 0 and tuned.p_value < SIGNIFICANT
    print_lines(
        [
            *(
                f"{bleu:6.2f}  own best of list{number}, {name_of(shards)}"
                for number, (bleu, shards) in enumerate(
                    zip(tuned.own_bests, args.nbest, strict=True), 1
                )
            ),
            f"{tuned.fitted:6.2f}  rescored, on the sentences tuned on",
            f"{tuned.held_out:6.2f}  rescored, {args.folds}-fold cross-validated",
            f"{gain:+6.2f}  cross-validated gain (p = {tuned.p_value:.4f})"
            + ("" if shown else ": no gain is shown"),
        ]
    )


def _ensemble(locations: list[str], data: Path | None) -> list[HashedFile]:
    return [HashedFile.of_model(location, data) for location in locations]
