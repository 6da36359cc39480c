"""The image's weights: those that get most of a contrastive set right without costing BLEU.

Ordinary references hardly depend on the image, so BLEU alone would give it no weight.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.sentence_bleu import corpus_score
from fairseq_mmvnmt.rescoring.contrastive_lines import ContrastiveLines
from fairseq_mmvnmt.rescoring.feature import Context, Feature
from fairseq_mmvnmt.rescoring.features.image_text import ImageText
from fairseq_mmvnmt.rescoring.tuning.for_bleu import Tuned, Validation
from fairseq_mmvnmt.rescoring.tuning.pool import Pool
from fairseq_mmvnmt.text.nbest.merging import Inputs

logger = logging.getLogger(__name__)

MOST_BLEU_LOST = 0.1
_AS_ACCURATE = 0.01  # a last line or two would take a weight that overrules everything
_STEPS = [0, *2.0 ** np.arange(-5, 5.1, 0.5)]  # in deviations of the other columns' score


@dataclass(frozen=True)
class WithImage:
    weights: dict[str, float]  # all of them
    accuracies: tuple[float, float]  # without the image, and with it
    bleus: tuple[float, float]  # the same, on the validation sentences that have a photograph
    photographed: int  # of those sentences


class ContrastiveTuning:
    def __init__(
        self,
        parts: Sequence[ContrastiveLines],
        lists: Inputs,
        features: Sequence[Feature],
        context: Context,
    ) -> None:
        """Teaches the image feature the set's contrast, so it comes before any other scoring."""
        self._images, self._from_lists = context.images, bool(lists.lists)
        if not context.has_sources:
            raise InputError("--contrastive needs --source, as a source may overrule its image.")
        self._images.photograph(0)  # refused now, and not after the models have run
        (image,) = (feature for feature in features if isinstance(feature, ImageText))
        image.learn_contrast(
            [line for one in parts for line in one.part.sources.lines],
            [line for one in parts for line in one.part.correct.lines],
            [line for one in parts for line in one.part.wrong.lines],
            [photograph for one in parts for photograph in one.photographs],
            context.cache,
        )
        self._tables, self._right = [], []
        for lines in parts:
            candidates = lines.candidates(lists, context)
            for sentence, columns in candidates.scored(features, self._from_lists):
                self._tables.append(columns)
                self._right.append(lines.right(sentence))
        if lacking := sum(not right.any() for right in self._right):
            logger.warning(
                f"{lacking:,} of {len(self._right):,} contrastive lines have no candidate with "
                "the right reading. Longer lists may have one."
            )

    def added_to(self, tuned: Tuned, of_image: Sequence[str], validation: Validation) -> WithImage:
        """`of_image` names the columns to weigh. The other weights stay as they are."""
        count, weights = len(validation.tables), tuned.graded_weights
        photographed = np.array([self._images.photograph(n) is not None for n in range(count)])
        if not photographed.any():
            raise InputError(
                "No validation sentence has a photograph, to show what the image costs."
            )
        names = [*weights, *of_image]
        ordinary = Pool.of(validation.tables, names, validation.statistics).select(photographed)
        contrastive = Pool.of(self._tables, names, self._right)
        blind = np.array([*weights.values(), *[0.0] * len(of_image)])
        # With a weight on the scores of a list that has none, `Rescorer` would ask for them.
        blind *= (ordinary.scales > 0) | (contrastive.scales > 0)
        deviation = max((pool.values @ blind).std() for pool in (ordinary, contrastive)) or 1
        units = deviation * np.diag(contrastive.scales)[len(weights) :]

        def accuracy(tried: np.ndarray) -> float:
            return float(contrastive.winners(tried).mean())

        def bleu(tried: np.ndarray) -> float:
            return corpus_score(ordinary.winners(tried).sum(0).tolist())

        # Of equally accurate weights the smallest win. But the set's own two translations hide
        # how firmly a system prefers one reading, so without its lists the largest do.
        steps = itertools.product(_STEPS, repeat=len(units))
        tries = [
            blind + step @ units for step in sorted(steps, key=sum, reverse=not self._from_lists)
        ]
        least = bleu(blind) - MOST_BLEU_LOST
        harmless = [(accuracy(one), one) for one in tries if bleu(one) >= least]
        enough = max(share for share, _ in harmless) - _AS_ACCURATE
        best = next(one for share, one in harmless if share >= enough)
        return WithImage(
            dict(zip(names, best.tolist(), strict=True)),
            (accuracy(blind), accuracy(best)),
            (bleu(blind), bleu(best)),
            int(photographed.sum()),
        )
