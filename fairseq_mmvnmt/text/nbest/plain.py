"""Translations alone: one a line, or the same number of lines for each sentence."""

from collections.abc import Callable, Iterator
from pathlib import Path

from fairseq_mmvnmt.text.nbest.entries import (
    Entry,
    NumberedLines,
    Sample,
    SentenceList,
    most,
    without_subwords,
)
from fairseq_mmvnmt.text.nbest.grouping import no_multiple
from fairseq_mmvnmt.text.nbest.marks import (
    LANGUAGE_CODE,
    ends_in_alignment,
    without_alignments,
    without_language_code,
)
from fairseq_mmvnmt.text.nbest.not_text import check_line, check_sample


def read_plain(
    path: Path, lines: NumberedLines, sample: Sample, per_sentence: int
) -> Iterator[SentenceList]:
    """A candidate's score is minus its rank."""
    for shows, without in (
        (ends_in_alignment, without_alignments),
        (LANGUAGE_CODE.match, without_language_code),
    ):
        if most(sample, shows):
            sample, lines = list(_edited(iter(sample), without)), _edited(lines, without)
    check_sample(path, sample)
    return _sentences(path, lines, per_sentence)


def _edited(lines: NumberedLines, edit: Callable[[str], str]) -> NumberedLines:
    return ((number, edit(line)) for number, line in lines)


def _sentences(path: Path, lines: NumberedLines, per_sentence: int) -> Iterator[SentenceList]:
    entries: list[Entry] = []
    for number, line in lines:
        if ":" in line or "\t" in line or "|" in line or "H-" in line:  # a quick sieve
            check_line(path, number, line)
        entries.append(Entry(without_subwords(line), -len(entries)))
        if len(entries) == per_sentence:
            yield SentenceList(entries)
            entries = []
    if any(entry.text.strip() for entry in entries):
        raise no_multiple(path, number, per_sentence)
