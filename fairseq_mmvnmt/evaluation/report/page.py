"""Fills the template. It escapes every value, and its page may load and run nothing."""

import base64
import functools
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from fairseq_mmvnmt.evaluation.comparison import METHOD, Comparison, tables
from fairseq_mmvnmt.evaluation.report import analyses, charts
from fairseq_mmvnmt.evaluation.report.attention import ModelView
from fairseq_mmvnmt.evaluation.systems import MISSING, Systems

_THUMBNAIL = 240  # pixels
_MAPS = 2  # from each end of the ranking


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
    if extras.view:
        mapped = last.high[:_MAPS] + last.low[:_MAPS] or list(sentences[:_MAPS])
        shown = list(dict.fromkeys([*mapped, *last.high, *last.low]))
        found = extras.view(shown, [systems.runs[last.system][0][i] for i in shown])
        for i, (attention, words) in zip(shown, found, strict=True):
            if i in mapped and attention.is_readable:
                maps[i] = attention
            if words:
                effects[i] = words

    photos, thumbnail = extras.photos, functools.cache(_thumbnail)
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
        photo=lambda i: photos and photos[i] and thumbnail(photos[i]),
        maps=maps,
        effects=effects,
    )


def _thumbnail(path: Path) -> str:
    from fairseq_mmvnmt.images.photos import read_photo

    photo, encoded = read_photo(path), io.BytesIO()
    photo.thumbnail((_THUMBNAIL, _THUMBNAIL))
    photo.info.clear()  # a comment would be copied into the page
    photo.save(encoded, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
