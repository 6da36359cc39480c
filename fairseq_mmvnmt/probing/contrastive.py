"""Does the photograph decide what the sentence leaves open, in scoring and in translating?"""

import logging
from dataclasses import dataclass, replace

from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.inference.image_effect import WordEffect
from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.probing.accuracy import TIE, credit, margins
from fairseq_mmvnmt.probing.contrastive_sets import ContrastiveSet, Part
from fairseq_mmvnmt.probing.readings import reading_of
from fairseq_mmvnmt.probing.shares import Share, share_over_photographs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Line:
    image: str
    source: str
    correct: str
    wrong: str
    margin: float  # nats a token by which `correct` scores above `wrong`
    translation: str
    reading: str  # the translation's: "correct", "wrong" or "neither"
    complete: bool  # whether it has every deciding word of that reading
    effects: list[WordEffect]  # of the image, on the translation's words


@dataclass(frozen=True)
class ContrastiveProbe:
    folder: str
    photographs: int
    balanced: bool  # if so, a model that ignores the image has an accuracy of 50%
    accuracy: Share
    ties: int
    follows: Share
    follows_completely: Share
    contradicts: Share
    neither: Share
    lines: list[Line]


def probe_contrastive(translator: Translator, given: ContrastiveSet, beam: int) -> ContrastiveProbe:
    names, images = _images(translator, given)
    lines = [line for part in given.parts for line in _lines(translator, part, names, images, beam)]
    photographs = [without_id(line.image) for line in lines]
    credits = [credit(line.margin) for line in lines]

    def share(reading: str, complete: bool = False) -> Share:
        outcomes = [line.reading == reading and line.complete >= complete for line in lines]
        return share_over_photographs(outcomes, photographs)

    return ContrastiveProbe(
        folder=str(given.folder),
        photographs=len(set(photographs)),
        balanced=given.balanced,
        accuracy=share_over_photographs(credits, photographs),
        ties=credits.count(TIE),
        follows=share("correct"),
        follows_completely=share("correct", complete=True),
        contradicts=share("wrong"),
        neither=share("neither"),
        lines=lines,
    )


def _images(translator: Translator, given: ContrastiveSet) -> tuple[list[str], SentenceImages]:
    """The set's own list and photographs, where the image options name no others."""
    source = translator.image_source
    source = replace(source, listed=source.listed or given.image_list)
    for path, lines in (part.sources for part in given.parts):
        names = source.names(len(lines), path) or []
    if not (needs := translator.engine.image_needs(translator.conditions)):
        logger.info("this model translates without images")
        return names, ImageSource().of_input(len(names), path, needs)
    source = replace(source, root=source.root or given.photograph_folder(without_id(names[0])))
    images = source.of_input(len(names), path, needs)
    if missing := (~images.present).nonzero()[0].tolist():
        raise InputError(
            f"{source.listed}:{missing[0] + 1}: there is no image for {names[missing[0]]!r}, and "
            f"each line needs its own. {len(missing):,} of {len(names):,} lack one."
        )
    return names, images


def _lines(
    translator: Translator, part: Part, names: list[str], images: SentenceImages, beam: int
) -> list[Line]:
    engine, (path, sources) = translator.engine, part.sources
    logger.info(f"scoring and translating the {len(sources):,} lines of {path}")
    with as_lines_of(path):
        engine.check_mask_matches(engine.source.encode(sources), translator.conditions, path)
    scores = []
    for side in (part.correct, part.wrong):
        with as_lines_of(side.path):
            scores.append(translator.score(sources, side.lines, images))
    found = [best.text for (best,) in translator.nbest(sources, images, 1, beam=beam)]
    rows = zip(names, sources, part.correct.lines, part.wrong.lines, strict=True)
    effects = translator.image_effect(sources, found, images)
    return [
        Line(*row, margin, text, *reading_of(text, *row[2:]), moved)
        for row, margin, text, moved in zip(rows, margins(*scores), found, effects, strict=True)
    ]
