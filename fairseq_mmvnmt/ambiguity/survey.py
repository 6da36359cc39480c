"""What a corpus offers for each reading: pairs to rewrite, and images that show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fairseq_mmvnmt.ambiguity.phrases import Gap, Phrases
from fairseq_mmvnmt.ambiguity.table import Table


class Pair(NamedTuple):
    source: str
    target: str
    image: str  # its name; empty for none


class Template(NamedTuple):
    """A pair without the phrase that stated its reading."""

    source: Gap
    target: Gap


@dataclass
class Material:
    """Of one reading."""

    open: list[Template] = field(default_factory=list)  # nothing left in the source states it
    cued: list[Template] = field(default_factory=list)  # a cue still does
    stating: list[Pair] = field(default_factory=list)  # whose source names it and no other
    images: list[str] = field(default_factory=list)  # whose sources all name it and no other


def survey(table: Table, pairs: Sequence[Pair], source: Phrases, target: Phrases) -> list[Material]:
    readings = table.readings
    names = [source.pattern([*reading.source, *reading.shown_by]) for reading in readings]
    cues = [source.pattern(reading.cues) for reading in readings]
    replaced = [(source.pattern(r.source), target.pattern(r.target)) for r in readings]
    blocking = [target.pattern(reading.unless_target) for reading in readings]

    def template_of(pair: Pair, reading: int) -> Template | None:
        gaps = []
        for pattern, line in zip(replaced[reading], pair[:2], strict=True):
            found = pattern.match(line) if table.only_at_start else pattern.search(line)
            if not found:
                return None
            gaps.append(Gap.at(found))
        named_again = names[reading].search(gaps[0].rest)
        return None if named_again or blocking[reading].search(gaps[1].rest) else Template(*gaps)

    materials = [Material() for _ in readings]
    shown: dict[str, set[int]] = defaultdict(set)
    for pair in pairs:
        named = {reading for reading, words in enumerate(names) if words.search(pair.source)}
        shown[pair.image] |= named
        if len(named) != 1:
            continue
        (reading,) = named
        materials[reading].stating.append(pair)
        if template := template_of(pair, reading):
            cued = {one for one, words in enumerate(cues) if words.search(template.source.rest)}
            if not cued:
                materials[reading].open.append(template)
            elif cued == named:
                materials[reading].cued.append(template)
    for image, named in shown.items():
        if image and len(named) == 1:
            materials[named.pop()].images.append(image)
    return materials
