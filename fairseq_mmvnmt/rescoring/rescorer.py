"""The Python interface: sources, lists of strings and photographs in, translations out."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import Image, ImageSource
from fairseq_mmvnmt.portable.user_code import import_user_dir
from fairseq_mmvnmt.rescoring.applying import rankings
from fairseq_mmvnmt.rescoring.cache import Cache
from fairseq_mmvnmt.rescoring.columns import Candidates
from fairseq_mmvnmt.rescoring.feature import Context, Feature
from fairseq_mmvnmt.rescoring.features.image_text import ImageText
from fairseq_mmvnmt.rescoring.features.sentence_cosine import SentenceCosine
from fairseq_mmvnmt.rescoring.input_images import InputImages
from fairseq_mmvnmt.rescoring.weights import Weights
from fairseq_mmvnmt.text.form.description import FormEvidence
from fairseq_mmvnmt.text.nbest.entries import Entry, best_first
from fairseq_mmvnmt.text.nbest.merging import Sentence, distinct

Location = str | os.PathLike[str]
# Best first. Each is a string, a string with the system's score, or a `Translator`'s translation.
OneList = Sequence[Any]


class Candidate(NamedTuple):
    text: str
    score: float  # the weighted sum of its features


@dataclass(frozen=True)
class Rescorer:
    weights: Weights
    cache: Cache
    caches_models: bool = True

    @staticmethod
    def load(
        weights: Location | None = None,
        *,
        image_text_model: Location | None = None,
        sentence_encoder: Location | None = None,
        user_dir: Location | None = None,
        cache: bool = True,
    ) -> "Rescorer":
        """From a file of `mmvnmt rescore tune`, or else one model, which then chooses alone."""
        if sum(one is not None for one in (weights, image_text_model, sentence_encoder)) != 1:
            raise InputError("Pass one of weights, image_text_model and sentence_encoder.")
        if user_dir:
            import_user_dir(Path(user_dir))
        if weights is not None:
            return Rescorer(Weights.load(Path(weights)).in_use(), Cache(cache), not user_dir)
        feature: Feature = (
            ImageText.named(os.fspath(image_text_model))
            if image_text_model is not None
            else SentenceCosine.named(os.fspath(sentence_encoder or ""))
        )
        return Rescorer(Weights.alone([feature], [None]), Cache(cache))

    def choose(self, sources: Any, candidates: Any, images: Any = None) -> Any:
        """The best candidate of one source, or of each of several. The arguments are `rank`'s."""
        if isinstance(sources, str):
            return self.choose([sources], [candidates], [images])[0]
        return [found[0].text for found in self.rank(sources, candidates, images)]

    def rank(
        self,
        sources: Sequence[str],
        candidates: Sequence[OneList],
        images: Sequence[Image] | None = None,
    ) -> list[list[Candidate]]:
        """Each source's distinct candidates, best first.

        For weights that were tuned on several lists, a source has a list of that many lists.
        """
        images = [None] * len(_listed(sources, "sources")) if images is None else images
        for name, values in (("lists of candidates", candidates), ("images", images)):
            if len(_listed(values, name)) != len(_listed(sources, "sources")):
                raise InputError(f"There are {len(sources):,} sources but {len(values):,} {name}.")
        if not all(isinstance(source, str) for source in sources):
            raise InputError("Every source must be a str.")
        shown = InputImages.of_objects(ImageSource(), images, None)
        return self.rank_numbered(range(len(sources)), sources, candidates, shown)

    def rank_numbered(
        self,
        numbers: Sequence[int],
        sources: Sequence[str],
        candidates: Sequence[OneList],
        images: InputImages,
    ) -> list[list[Candidate]]:
        """`numbers` are the sentences' places among the `images`."""
        names = [f"list {number}" for number, _ in enumerate(self.weights.top, 1)]
        context = Context(images, self.cache, caches_models=self.caches_models)
        given = Candidates(self._sentences(numbers, sources, candidates), names, context)
        return [
            [Candidate(found.sentence.texts[i], float(found.scores[i])) for i in found.order]
            for found in rankings(given, self.weights, check_order=False)
        ]

    def _sentences(
        self, numbers: Sequence[int], sources: Sequence[str], candidates: Sequence[OneList]
    ) -> Iterator[Sentence]:
        tops = self.weights.top
        forms = [FormEvidence() for _ in tops]
        for number, source, own in zip(numbers, sources, candidates, strict=True):
            lists = [own] if len(tops) == 1 else _listed(own, "candidates")
            if len(lists) != len(tops):
                raise InputError(f"The weights need {len(tops)} lists for each source.")
            entries = [self._entries(one, k, number)[: tops[k]] for k, one in enumerate(lists)]
            texts = [[entry.text for entry in one] for one in entries]
            for form, one in zip(forms, texts, strict=True):
                form.add(*one)
            yield Sentence(number, *distinct(texts, entries), source, (), [""] * len(tops), forms)

    def _entries(self, given: OneList, which: int, number: int) -> list[Entry]:
        """With scores of the kind that this list had in tuning."""
        pairs = [_text_and_score(one, number) for one in _listed(given, "candidates")]
        if not pairs:
            raise InputError(f"Sentence {number + 1:,} has no candidates.")
        scored = all(score is not None for _, score in pairs)
        entries = [Entry(text, score or 0) for text, score in pairs]
        entries = best_first(entries, "").entries if scored else entries
        profiles = self.weights.lists
        if profiles and profiles[which].format == "plain":
            return [Entry(entry.text, -rank) for rank, entry in enumerate(entries)]
        if not scored and self.weights.weights.get(f"list{which + 1}.score"):
            raise InputError(
                "The weights were tuned on lists with scores, so give each candidate as "
                "(text, score). Or tune on plain text, with --per-sentence."
            )
        return entries


def _listed(values: Any, name: str) -> Any:
    if isinstance(values, str | bytes | os.PathLike) or not hasattr(values, "__len__"):
        raise InputError(f"Pass the {name} as a list, not as {values!r:.60}.")
    return values


def _text_and_score(candidate: Any, number: int) -> tuple[str, float | None]:
    if hasattr(candidate, "text") and hasattr(candidate, "score"):
        candidate = candidate.text, candidate.score
    match candidate:
        case str():
            return candidate, None
        case (str() as text, Real() as score) if math.isfinite(score):
            return text, float(score)
    raise InputError(
        f"A candidate is a str, or a str and a finite score. Sentence {number + 1:,} has "
        f"{candidate!r:.60}."
    )
