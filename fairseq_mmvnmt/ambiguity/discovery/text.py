"""The distinctions that were found, for people to read."""

from collections.abc import Iterator

from fairseq_mmvnmt.ambiguity.discovery.search import Distinctions, Finding, Findings
from fairseq_mmvnmt.evaluation.comparison import aligned


def describe(result: Distinctions, top: int) -> Iterator[str]:
    yield f"{result.pairs:,} pairs, {result.photographs:,} photographs"
    yield from _section("The source leaves it open, and the image predicts it", result.open, top)
    yield from _section("The source states it, and the image predicts it too", result.stated, top)
    yield ""
    yield "Gain is the share of the source's squared error that the image removes, held out."
    rate = result.false_discovery_rate
    yield f"Up to about {rate:.0%} of a list is chance. q is the least --fdr that lists a choice."
    if result.stated.found:
        words = " ".join(reading.source for reading in result.stated.found[0].readings)
        yield f"For a table that hides a stated one, pass for instance --draft {words}."


def _section(title: str, findings: Findings, top: int) -> Iterator[str]:
    shown = findings.found[:top]
    yield ""
    yield f"{title}: {len(findings.found):,} of {findings.tested:,} choices"
    if not shown:
        return
    header, *rows = aligned(
        [["source", "target", "count", "photographs", "gain", "q"], *map(_row, shown)]
    )
    yield from ("", header, *rows, "")
    for finding in shown:
        stated = len({reading.source for reading in finding.readings}) > 1
        for reading in finding.readings:
            word = reading.source if stated else reading.target
            yield f"{word}, line {reading.line}: {'  →  '.join(reading.example)}"
    if len(findings.found) > top:
        yield f"For the other {len(findings.found) - top:,}, pass a larger --top, or --json."


def _row(finding: Finding) -> list[str]:
    first, second = finding.readings
    return [
        " / ".join(dict.fromkeys([first.source, second.source])),
        f"{first.target} / {second.target}",
        f"{first.count:,} / {second.count:,}",
        f"{first.photographs:,} / {second.photographs:,}",
        f"{finding.gain:.1%}",
        "<0.001" if finding.q < 0.001 else f"{finding.q:.3f}",
    ]
