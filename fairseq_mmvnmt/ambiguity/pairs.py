"""Makes the pairs that teach a model when the image decides, and when the text does."""

import logging
import random
import statistics
from collections.abc import Iterator, Sequence
from typing import TypeVar

from fairseq_mmvnmt.ambiguity.phrases import Phrases
from fairseq_mmvnmt.ambiguity.survey import Material, Pair, Template, survey
from fairseq_mmvnmt.ambiguity.table import SLOT, Table, Translations
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.spelling import compose

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


def ambiguate(
    table: Table,
    sources: Sequence[str],
    targets: Sequence[str],
    images: Sequence[str],
    count: int | None = None,
    seed: int = 1,
) -> list[Pair]:
    """`count` new pairs, in the form of the given ones. By default, as many as those.

    `images` has a name for each sentence. It must be empty where there is no image to read.
    """
    if not len(sources) == len(targets) == len(images):
        raise InputError(
            f"There are {len(sources):,} sources, {len(targets):,} targets and "
            f"{len(images):,} image names. Each pair needs one of each."
        )
    pairs = [
        Pair(compose(source).strip(), compose(target).strip(), image)
        for source, target, image in zip(sources, targets, images, strict=True)
        if source.strip() and target.strip()
    ]
    maker = _Maker(table, pairs, random.Random(seed))
    kinds = [
        *[maker.decided_by_image] * 5,
        maker.without_image,
        *[maker.decided_by_text] * 3,
        maker.with_wrong_image,
    ]
    return [kinds[n % len(kinds)]() for n in range(len(pairs) if count is None else count)]


class _Maker:
    """A reading is its number in the table."""

    def __init__(self, table: Table, pairs: list[Pair], chance: random.Random) -> None:
        self._table, self._pairs, self._chance = table, pairs, chance
        self._source, self._target = (
            Phrases([pair[side] for pair in pairs], table.languages[side], table.respellings[side])
            for side in (0, 1)
        )
        self._materials = survey(table, pairs, self._source, self._target)
        _check_and_report(table, self._materials)
        self._readings = range(len(table.readings))
        self._open = [self._in_turn(material.open) for material in self._materials]
        self._undecided = list(map(self._in_turn, self._templates_for_images()))
        self._images = [self._in_turn(material.images) for material in self._materials]
        self._neutral = [
            (frame, word) for frame in _neutral(table.frames) for word in _neutral(table.words)
        ]
        self._stating = [self._phrases_that_state(reading) for reading in self._readings]

    def decided_by_image(self) -> Pair:
        """Any image of the reading will do, so it tells the model nothing else."""
        reading = self._chance.choice(self._readings)
        template, image = next(self._undecided[reading]), next(self._images[reading])
        return self._filled(template, self._neutral, reading, image)

    def without_image(self) -> Pair:
        """Readings are as frequent as in the corpus, so that the likeliest stays the default."""
        sizes = [len(material.open) + len(material.cued) for material in self._materials]
        (reading,) = self._chance.choices(self._readings, sizes)
        return self._filled(next(self._open[reading]), self._neutral, reading, "")

    def decided_by_text(self) -> Pair:
        """A cue or the new phrase states the reading, and the image, if any, shows another."""
        reading = self._chance.choice(self._readings)
        material, stating = self._materials[reading], self._stating[reading]
        ways = [(material.cued, self._neutral)] * 2  # a distant cue is the harder to learn
        ways.append((material.open, stating))
        if not (possible := [way for way in ways if all(way)]):
            return self.with_wrong_image()
        templates, phrases = self._chance.choice(possible)
        image = self._chance.choice([self._image_against(reading), ""])
        return self._filled(self._chance.choice(templates), phrases, reading, image)

    def with_wrong_image(self) -> Pair:
        """An unchanged pair, so that whatever a source says outweighs the image."""
        reading = self._chance.choice(self._readings)
        pairs = self._chance.choice([self._materials[reading].stating, self._pairs])
        return self._chance.choice(pairs)._replace(image=self._image_against(reading))

    def _templates_for_images(self) -> list[list[Template]]:
        """For each reading. A sentence that serves every reading gives none of them away."""
        templates = [material.open for material in self._materials]
        if self._table.agreeing is not None:
            agreeing = self._target.pattern(self._table.agreeing)
            if free := [t for own in templates for t in own if not agreeing.search(t.target.rest)]:
                templates = [free for _ in templates]
        return list(map(_shorter_half, templates))

    def _image_against(self, reading: int) -> str:
        return next(self._images[self._chance.choice([r for r in self._readings if r != reading])])

    def _phrases_that_state(self, reading: int) -> list[tuple[str, str]]:
        return [
            (frame, word)
            for frame, frames in self._table.frames.items()
            for word, words in self._table.words.items()
            if [r for r in self._readings if frames[r] and words[r]] == [reading]
        ]

    def _filled(
        self, template: Template, phrases: list[tuple[str, str]], reading: int, image: str
    ) -> Pair:
        """`phrases` are frames with their words, of which one is drawn."""
        frame, word = self._chance.choice(phrases)
        target = self._table.frames[frame][reading].replace(SLOT, self._table.words[word][reading])
        return Pair(
            template.source.filled(self._source.written(frame.replace(SLOT, word))),
            template.target.filled(self._target.written(target)),
            image,
        )

    def _in_turn(self, items: list[Item]) -> Iterator[Item]:
        """In random order, and none again until all have come."""
        while True:
            yield from self._chance.sample(items, len(items))


def _shorter_half(templates: list[Template]) -> list[Template]:
    """They teach as much as long ones, and more of them fit in a batch."""
    middle = statistics.median(len(template.source.rest) for template in templates)
    return [template for template in templates if len(template.source.rest) <= middle]


def _neutral(entries: Translations) -> list[str]:
    return [source for source, targets in entries.items() if all(targets)]


def _check_and_report(table: Table, materials: list[Material]) -> None:
    for reading, material in zip(table.readings, materials, strict=True):
        if not material.open:
            place = "begins with" if table.only_at_start else "has"
            raise InputError(
                f"{table.path}: no pair {place} a phrase of [readings.{reading.name}] on both "
                f"sides, such as {reading.source[0]!r} and {reading.target[0]!r}, with no other "
                f"cue. The table is for {' to '.join(table.languages)}."
            )
        if not material.images:
            raise InputError(
                f"{table.path}: no sentence that names only [readings.{reading.name}] has an image."
            )
        logger.info(
            f"{reading.name}: {len(material.open) + len(material.cued):,} pairs to rewrite, "
            f"and {len(material.images):,} images"
        )
