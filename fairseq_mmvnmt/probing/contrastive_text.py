"""A contrastive probe's result, for people to read."""

from collections import Counter
from collections.abc import Iterator

from fairseq_mmvnmt.probing.contrastive import ContrastiveProbe, Line
from fairseq_mmvnmt.probing.effect_text import EFFECT_LEGEND, with_effects
from fairseq_mmvnmt.probing.shares import CONFIDENCE


def describe_contrastive(probe: ContrastiveProbe, top: int) -> Iterator[str]:
    yield f"{probe.folder}: {len(probe.lines):,} lines, {probe.photographs:,} photographs"
    yield ""
    for label, share in (
        ("scoring prefers the correct translation", probe.accuracy),
        ("the translation follows the photograph", probe.follows),
        ("  with every deciding word", probe.follows_completely),
        ("it takes the wrong reading", probe.contradicts),
        ("it takes neither, or mixes the two", probe.neither),
    ):
        yield f"{label:<42}{share}"
    yield ""
    counts = Counter(line.reading for line in probe.lines)
    yield "Readings: {correct:,} correct, {wrong:,} wrong, {neither:,} neither.".format_map(counts)
    yield f"Intervals are {CONFIDENCE:.0%}, over photographs."
    if probe.ties:
        yield f"{probe.ties:,} pairs have equal scores, and count a half each."
    if probe.balanced:
        yield "A model that ignores the image scores 50%, and follows it in 50% at most."
    else:
        yield "Not every pair comes in both orders, so the text alone can score other than 50%."
    yield EFFECT_LEGEND
    followed = [line for line in probe.lines if line.reading == "correct"]
    missed = [line for line in probe.lines if line.reading != "correct"]
    followed.sort(key=lambda line: -max((word.effect for word in line.effects), default=0))
    yield from _examples("Followed, and moved most by the image:", followed, top)
    yield from _examples("Missed, and by most:", sorted(missed, key=lambda line: line.margin), top)


def _examples(title: str, lines: list[Line], top: int) -> Iterator[str]:
    """The first line of each source."""
    first: dict[str, Line] = {}
    for line in lines:
        first.setdefault(line.source, line)
    if first:
        yield from ("", title)
    for line in list(first.values())[:top]:
        yield ""
        yield f"{line.image}: the correct translation leads by {line.margin:+.2f} nats a token"
        for label in ("source", "correct", "wrong"):
            yield f"  {label:<13}{getattr(line, label)}"
        yield f"  {'translation':<13}{with_effects(line.effects)}"
