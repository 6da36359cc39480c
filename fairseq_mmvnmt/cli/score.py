"""`mmvnmt score`."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.cli.text_options import add_trust_order
from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.text.form.order import check_order
from fairseq_mmvnmt.text.nbest.reading import read_nbest

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "score",
        help="score given translations, or contrastive pairs of them",
        description="Print each translation's log-probability in nats, a tab, and its number of "
        "tokens. --contrast adds the same for the wrong translation, and reports accuracy.",
    )
    parser.set_defaults(run=lambda args: deliver(_scores(args), args))
    models.add_model(parser)
    models.add_sentences(parser)
    parser.add_argument("--target", required=True, type=Path, metavar="FILE", help="translations")
    parser.add_argument(
        "--contrast", type=Path, metavar="FILE", help="a wrong one of each sentence"
    )
    parser.add_argument(
        "--samples",
        type=positive,
        default=0,
        metavar="N",
        help="importance-sample z N times (default: take the prior's mean)",
    )
    add_trust_order(parser)
    add_output(parser)


def _translations(path: Path, sentences: list[str], args: argparse.Namespace) -> list[str]:
    """Any system's output, of which each sentence's best is taken."""
    texts = [found.entries[0].text for found in read_nbest(path)] if sentences else []
    if len(texts) < len(sentences) or any(map(str.strip, texts[len(sentences) :])):
        raise InputError(
            f"There are {len(sentences):,} sentences but {path} has {len(texts):,}.\n"
            "They must match line for line, and empty lines count."
        )
    del texts[len(sentences) :]
    if not args.trust_order:
        check_order(path, texts, models.input_name(args) or "the sentences", sentences)
    return texts


def _scores(args: argparse.Namespace) -> Iterator[str]:
    sentences = models.given_sentences(args)
    count = len(sentences)
    files = [args.target, args.contrast] if args.contrast else [args.target]
    sides = [_translations(path, sentences, args) for path in files]
    translator = models.load_translator(args)
    images = models.checked_input(args, translator, sentences, with_posterior=args.samples > 0)
    scores = []
    for path, side in zip(files, sides, strict=True):
        with as_lines_of(path):
            scores.append(translator.score(sentences, side, images, samples=args.samples))
    for row in zip(*scores, strict=True):
        yield "\t".join(f"{score.log_prob:.4f}\t{score.tokens}" for score in row)
    if args.contrast and count:
        from fairseq_mmvnmt.probing.accuracy import credit, margins

        wins = sum(map(credit, margins(*scores)))
        logger.info(f"contrastive accuracy: {wins / count:.1%} ({wins:,.10g} of {count:,})")
