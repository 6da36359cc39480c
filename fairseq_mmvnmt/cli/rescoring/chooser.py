"""What chooses in `apply` and `probe`: a weights file, or one feature alone."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mmvnmt.cli.rescoring import features
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.merging import Inputs

if TYPE_CHECKING:
    from fairseq_mmvnmt.rescoring.weights import Weights

logger = logging.getLogger(__name__)


def add_chooser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", type=Path, metavar="W.json", help="from `rescore tune`")
    features.add_features(parser)


def chooser(args: argparse.Namespace, lists: Inputs) -> tuple["Weights", Inputs]:
    """The weights, and the lists as they were read in tuning unless an option says otherwise."""
    from fairseq_mmvnmt.rescoring.weights import Weights

    named = features.named_features(args)
    if not args.weights:
        return Weights.alone(named, lists.top), lists
    weights = Weights.load(args.weights)
    if lists.lists and len(weights.top) != len(lists.lists):
        raise InputError(
            f"{args.weights} was tuned on {len(weights.top)} lists, not {len(lists.lists)}."
        )
    tuned = {feature.name: feature for feature in weights.features}
    for feature in named:
        if feature.name not in tuned:
            logger.warning(f"{args.weights} gives {feature.name} no weight, so it is not used")
        elif not feature.is_like(tuned[feature.name]):
            raise InputError(
                f"{args.weights} was tuned with another {feature.name}, and names that one. "
                "Leave the option out."
            )
    return weights, replace(
        lists,
        top=lists.top if args.top else weights.top,
        per_sentence=lists.per_sentence if args.per_sentence else weights.per_sentence,
        unescape=args.unescape or weights.unescape,
        spelling=None if args.unescape else weights.spelling,
    )
