"""`mmvnmt rescore oracle`."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.models import add_user_dir
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.rescoring import arguments
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.merging import merged

logger = logging.getLogger(__name__)


def add_parser(actions: Any) -> None:
    parser = actions.add_parser("oracle", help="print the candidates closest to the references")
    parser.set_defaults(run=lambda args: deliver(_choices(args), args))
    arguments.add_lists(parser)
    arguments.add_bleu(parser)
    vector = parser.add_argument_group("to choose by the reference's vector, not by sentence BLEU")
    vector.add_argument("--backward", metavar="MODEL", help="a model that reads the target")
    vector.add_argument("--data", type=Path, help="the folder that a checkpoint was trained on")
    add_user_dir(vector)
    vector.add_argument("--pooling", choices=["mean", "last"], default="mean")
    add_output(parser)


def _choices(args: argparse.Namespace) -> Iterator[str]:
    from fairseq_mmvnmt.evaluation.sentence_bleu import corpus_score
    from fairseq_mmvnmt.rescoring.oracles import best_by_bleu, nearest_to_reference

    if args.data and not args.backward:
        raise InputError("--data goes with --backward.")
    sentences, bleu = merged(arguments.inputs(args)), arguments.candidate_bleu(args)
    if args.backward:
        choices = nearest_to_reference(sentences, args.backward, args.data, args.pooling)
    else:
        choices = best_by_bleu(sentences, bleu)
    totals: Any = 0
    for sentence, place in choices:
        totals += bleu.statistics([sentence.texts[place]], sentence.references)[0]
        yield sentence.texts[place]
    logger.info(f"the oracle's corpus BLEU is {corpus_score(totals):.2f}")
