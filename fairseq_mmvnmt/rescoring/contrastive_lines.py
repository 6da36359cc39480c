"""A contrastive set's lines as candidates to choose among, and which of those are right."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.tables import read_image_list, without_id
from fairseq_mmvnmt.probing.contrastive_sets import ContrastiveSet, Part, read_contrastive_set
from fairseq_mmvnmt.probing.readings import reading_of
from fairseq_mmvnmt.probing.shares import Share, share_over_photographs
from fairseq_mmvnmt.rescoring.applying import ranked, rankings
from fairseq_mmvnmt.rescoring.columns import Candidates
from fairseq_mmvnmt.rescoring.feature import Context
from fairseq_mmvnmt.rescoring.input_images import InputImages
from fairseq_mmvnmt.rescoring.weights import Weights
from fairseq_mmvnmt.text.nbest.merging import Inputs, Sentence, merged
from fairseq_mmvnmt.text.nbest.reading import name_of


@dataclass(frozen=True)
class ContrastiveLines:
    """One part of a set. DejaVu's own layout has a part for each template."""

    part: Part
    images: ImageSource
    names: list[str]  # of each line's photograph

    @property
    def photographs(self) -> list[Path | None]:
        assert self.images.listed
        return self.images.photographs(self.names, self.images.listed)

    def candidates(self, lists: Inputs, context: Context) -> Candidates:
        """The systems' `lists` for these sources or, if there are none, the set's own two."""
        path = self.part.sources.path
        images = InputImages.of_options(self.images, path, context.images.mode)
        context = replace(context, images=images, source_name=path, has_sources=True)
        if not lists.lists:
            return Candidates(self._pairs(), [], context)
        sentences = merged(replace(lists, source=path, references=(), images=None))
        return Candidates(sentences, list(map(name_of, lists.lists)), context)

    def right(self, sentence: Sentence) -> np.ndarray:
        """For each candidate, whether it has the reading of the correct translation."""
        correct, wrong = (side.lines[sentence.number] for side in self.part[1:])
        if not sentence.systems:
            return np.array([text == correct for text in sentence.texts])
        return np.array([_side(text, correct, wrong) == "correct" for text in sentence.texts])

    def _pairs(self) -> Iterator[Sentence]:
        """In an order that does not tell which is correct."""
        rows = zip(*(column.lines for column in self.part), strict=True)
        for number, (source, *texts) in enumerate(rows):
            yield Sentence(number, sorted(texts), [], source)


def measure(
    parts: Sequence[ContrastiveLines], weights: Weights, lists: Inputs, context: Context
) -> dict[str, Share]:
    """Shares of the lines, by what they are."""
    if not lists.lists:  # what the lists would say is the same for both translations
        own = {feature.name for feature in weights.features}
        kept = {n: w for n, w in weights.weights.items() if n.partition(".")[0] in own}
        weights = replace(weights, weights=kept)
    outcomes = []
    for lines in parts:
        candidates = lines.candidates(lists, context)
        if lists.lists:
            found = rankings(candidates, weights, lists.check_order)
        else:
            found = ranked(candidates.scored(weights.features, from_lists=False), weights)
        for ranking in found:
            right = lines.right(ranking.sentence)
            tied = not lists.lists and ranking.scores.min() == ranking.scores.max()
            outcomes.append([0.5 if tied else right[ranking.order[0]], right[0], right.any()])
    labels = [
        f"of {len(outcomes):,} lines follow the photograph",
        "do so in the first list's own best",
        "have a candidate that does",
    ]
    photographs = [name for lines in parts for name in lines.names]
    columns = zip(labels if lists.lists else labels[:1], np.array(outcomes, float).T, strict=False)
    return {label: share_over_photographs(values, photographs) for label, values in columns}


def read_lines_of(
    folder: Path, languages: Sequence[str] | None, options: ImageSource, with_lists: bool
) -> list[ContrastiveLines]:
    """The photographs are the set's own, or else those under the `options`' root."""
    given = read_contrastive_set(folder, *(languages or _languages(folder)))
    if with_lists and len(given.parts) > 1:
        raise InputError(f"{folder} has several files of sources, so it cannot take lists.")
    return [_with_images(given, part, options) for part in given.parts]


def _with_images(given: ContrastiveSet, part: Part, options: ImageSource) -> ContrastiveLines:
    names = read_image_list(given.image_list, str(part.sources.path), len(part.sources.lines))
    if "" in names:
        raise InputError(f"{given.image_list}:{names.index('') + 1}: each line needs a photograph.")
    root = given.photograph_folder(without_id(names[0])) or options.root
    store = options.features if options.features and options.features.suffix == ".h5" else None
    images = replace(options, listed=given.image_list, image=None, root=root, features=store)
    return ContrastiveLines(part, images, names)


def _languages(folder: Path) -> list[str]:
    found = [[path.suffix[1:] for path in folder.glob(f"{stem}.*")] for stem in ("src", "correct")]
    if [*map(len, found)] != [1, 1]:
        raise InputError(
            f"{folder} does not hold one src.LANG and one correct.LANG. If it is a contrastive "
            "set in another layout, pass --languages SOURCE TARGET."
        )
    return [language for (language,) in found]


@cache
def _side(text: str, correct: str, wrong: str) -> str:
    """A set repeats each sentence under many photographs."""
    return reading_of(text, correct, wrong).side
