"""`mmvnmt rescore tune`."""

import argparse
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import add_output_file, add_seed, positive
from fairseq_mmvnmt.cli.images import image_source
from fairseq_mmvnmt.cli.output import print_lines
from fairseq_mmvnmt.cli.rescoring import arguments, features
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.nbest.reading import name_of

if TYPE_CHECKING:
    from fairseq_mmvnmt.rescoring.tuning.for_bleu import Tuned
    from fairseq_mmvnmt.rescoring.tuning.for_contrast import WithImage
    from fairseq_mmvnmt.rescoring.weights import Weights

logger = logging.getLogger(__name__)

_NOTABLE_GAP = 0.03  # between the lengths of a system's output and the references


def add_parser(actions: Any) -> None:
    parser = actions.add_parser("tune", help="learn feature weights for BLEU on validation lists")
    parser.set_defaults(run=run)
    arguments.add_lists(parser)
    arguments.add_bleu(parser, of_sentences=False)
    features.add_features(parser)
    image = parser.add_argument_group("to weigh --image-text-model by sentences that need it")
    image.add_argument(
        "--contrastive", type=Path, metavar="FOLDER", help="a set laid out as CoMMuTE or DejaVu"
    )
    image.add_argument(
        "--contrastive-nbest",
        action="append",
        default=[],
        nargs="+",
        type=Path,
        metavar="FILE",
        help="for each --nbest, that system's list for the set's sources",
    )
    parser.add_argument(
        "--free-length",
        action="store_true",
        help="learn the references' length, in place of keeping the best system's",
    )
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
    _check_options(args)
    with new_file(args.output, args.overwrite) as partial:
        weights, tuned, with_image = _tuned(args)
        weights.save(partial, args.output.parent)
    print_lines(_report(args, tuned, with_image))


def _check_options(args: argparse.Namespace) -> None:
    if not 0 < args.l2 < math.inf:
        raise InputError(f"--l2 must be above 0, not {args.l2}.")
    if args.contrastive and not args.image_text_model:
        raise InputError("--contrastive sets the image's weight, so it needs --image-text-model.")
    if args.contrastive_nbest and not args.contrastive:
        raise InputError("--contrastive-nbest needs --contrastive, the set that it translates.")
    if len(args.contrastive_nbest) not in (0, len(args.nbest)):
        raise InputError(f"Give --contrastive-nbest once for each of the {len(args.nbest)} lists.")


def _tuned(args: argparse.Namespace) -> tuple["Weights", "Tuned", "WithImage | None"]:
    from fairseq_mmvnmt.rescoring.list_profiles import Profiler
    from fairseq_mmvnmt.rescoring.tuning.for_bleu import Options, Validation, tune
    from fairseq_mmvnmt.rescoring.weights import Weights

    lists, named = arguments.inputs(args), features.named_features(args)
    context, bleu = features.context(args, named), arguments.candidate_bleu(args)
    contrastive = None
    if args.contrastive:
        from fairseq_mmvnmt.rescoring.contrastive_lines import read_lines_of
        from fairseq_mmvnmt.rescoring.tuning.for_contrast import ContrastiveTuning

        its_lists = replace(lists, lists=args.contrastive_nbest)
        options = replace(image_source(args), data=args.data)
        parts = read_lines_of(args.contrastive, args.languages, options, bool(its_lists.lists))
        contrastive = ContrastiveTuning(parts, its_lists, named, context)

    candidates = features.candidates(args, lists, context)
    profiler = Profiler(candidates.list_names)
    validation = Validation.of(profiler.watch(candidates.scored(named)), bleu)
    names = validation.names(args.without)
    of_image = [name for name in names if contrastive and name.partition(".")[0] == "image"]
    search = Options(args.l2, args.folds, args.seed, args.free_length)
    tuned = tune(validation, [name for name in names if name not in of_image], search)
    with_image = contrastive.added_to(tuned, of_image, validation) if contrastive else None
    found = with_image.weights if with_image else tuned.weights
    weights = Weights(
        found,
        named,
        lists.top,
        validation.sparse(found),
        lists.unescape,
        lists.per_sentence,
        profiler.profiles(),
    )
    return weights, tuned, with_image


def _report(args: argparse.Namespace, tuned: "Tuned", image: "WithImage | None") -> Iterator[str]:
    from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT

    for number, (bleu, shards) in enumerate(zip(tuned.own_bests, args.nbest, strict=True), 1):
        yield f"{bleu:6.2f}  own best of list{number}, {name_of(shards)}"
    yield f"{tuned.fitted:6.2f}  rescored, on the sentences tuned on"
    yield f"{tuned.held_out:6.2f}  rescored, {args.folds}-fold cross-validated"
    best, verdict = f"list{tuned.best_list}", ""
    if not tuned.gains:
        verdict = f": no gain is shown, so the weights keep {best}'s own choice"
        verdict += " except where the image decides" if image else ""
    elif tuned.p_value >= SIGNIFICANT:
        verdict = ": not significant"
    gain = tuned.held_out - max(tuned.own_bests)
    yield f"{gain:+6.2f}  cross-validated gain (p = {tuned.p_value:.4f}){verdict}"
    if image:
        yield (
            f"{image.bleus[1] - image.bleus[0]:+6.2f}  from the image, on the "
            f"{image.photographed:,} sentences that have one"
        )
        yield (
            f"{image.accuracies[1]:6.1%}  of the contrastive lines tuned on are right; "
            f"{image.accuracies[0]:.1%} without the image"
        )
    if abs(gap := tuned.length_ratio - 1) > _NOTABLE_GAP and not args.free_length:
        fact = f"{best} is {abs(gap):.1%} {'longer' if gap > 0 else 'shorter'} than the references"
        logger.info(
            f"{fact}, and the output keeps that length. If new text will be like these, "
            "--free-length may gain more."
            if tuned.length_held
            else f"{fact}, which is too much to be chance, so their length was learnt"
        )
