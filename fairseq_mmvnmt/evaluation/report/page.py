"""Fills the template. It escapes every value, and its page may load and run nothing."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from fairseq_mmvnmt.evaluation.comparison import METHOD, Comparison, tables
from fairseq_mmvnmt.evaluation.report import analyses, charts
from fairseq_mmvnmt.evaluation.report.attention import ModelView
from fairseq_mmvnmt.evaluation.systems import MISSING, Systems
from fairseq_mmvnmt.images.crop import Crop

_MAPS = 2  # from each end of the ranking
_LOOKS = 4  # sentences whose words' attention is drawn on the photograph


@dataclass(frozen=True)
class Extras:
    """What the page shows beyond the scores. A section whose input is missing says so."""

    sources: Sequence[str] | None
    photos: Sequence[Path | None] | None
    logs: Mapping[str, Sequence[Path]]
    view: Callable[[list[int], list[str]], list[ModelView]] | None  # sentences, translations
    top: int


def render(systems: Systems, result: Comparison, sentences: Sequence[int], extras: Extras) -> str:
    pairs: list[tuple[str, str | None]] = [(pair.system, pair.baseline) for pair in result.pairs]
    rankings = [
        analyses.extremes(systems, system, baseline, sentences, extras.top)
        for system, baseline in pairs or [(next(iter(systems.runs)), None)]
    ]
    last, maps, effects = rankings[-1], {}, {}
    photos = extras.photos
    looks: dict[int, Any] = {}
    if photos:  # only then is Pillow needed
        from fairseq_mmvnmt.evaluation.report import pictures
    if extras.view:
        mapped = last.high[:_MAPS] + last.low[:_MAPS] or list(sentences[:_MAPS])
        shown = list(dict.fromkeys([*mapped, *last.high, *last.low]))
        found = extras.view(shown, [systems.runs[last.system][0][i] for i in shown])
        for i, (attention, words, preprocessing) in zip(shown, found, strict=True):
            if i in mapped and attention.is_readable:
                maps[i] = attention
            if words:
                effects[i] = words
            crop = Crop.recorded(preprocessing) if attention.patches is not None else None
            if crop and photos and (photo := photos[i]) and len(looks) < _LOOKS:
                looks[i] = pictures.looks(photo, crop, attention)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        systems=systems,
        result=result,
        tables=tables(result),
        method=METHOD,
        frame=charts,
        curves=extras.logs and analyses.validation_curves(extras.logs),
        lengths=extras.sources and analyses.by_source_length(systems, extras.sources, sentences),
        missing=MISSING,
        most_missed=analyses.most_missed(systems, sentences),
        sources=extras.sources,
        rankings=rankings,
        photo=functools.cache(
            lambda i: photos and (path := photos[i]) and pictures.thumbnail(path)
        ),
        maps=maps,
        looks=looks,
        effects=effects,
    )
