"""Lists with a score in a column beside the text."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.entries import (
    NUMBER,
    Entry,
    NumberedLines,
    Sample,
    SentenceList,
    without_subwords,
)
from fairseq_mmvnmt.text.nbest.grouping import Row, by_number, counted
from fairseq_mmvnmt.text.nbest.marks import without_alignments
from fairseq_mmvnmt.text.nbest.not_text import check_sample, is_fragment, is_log, is_noise

_SCORE = rf" *(?P<score>{NUMBER}) *"
_SURELY_A_SCORE = re.compile(r"-|[0-9]+\.[0-9]{3}")  # and no heading's number, such as 2.1
_NUMBER_LAST = re.compile(r"\|\|\| *[0-9]+ *$")  # on most lines, a sentence's and no alignment


@dataclass(frozen=True)
class Columns:
    format: str
    layout: str  # for messages
    line: re.Pattern[str]  # an empty text may have lost its separator to an editor
    costs: bool = False

    def fits(self, sample: Sample) -> bool:
        found = [match for _, line in sample if (match := self.line.fullmatch(line))]
        return (
            2 * len(found) > len(sample)
            and any(match["text"] is not None for match in found)
            and any(_SURELY_A_SCORE.match(match["score"]) for match in found)
        )

    def read(
        self, path: Path, lines: NumberedLines, sample: Sample, per_sentence: int | None
    ) -> Iterator[SentenceList]:
        matches = [(number, self.line.fullmatch(line)) for number, line in sample]
        texts = [
            (number, match["text"] if _NUMBER_LAST.search(match["text"] or "") else _text(match))
            for number, match in matches
            if match
        ]
        check_sample(path, texts)
        rows = self._rows(path, lines)
        if "sentence" in self.line.groupindex:
            return by_number(path, rows, self.format)
        rows = counted(path, rows, per_sentence)
        return by_number(path, rows, self.format, direction_assumed=True)

    def _rows(self, path: Path, lines: NumberedLines) -> Iterator[Row]:
        numbered = "sentence" in self.line.groupindex
        places = itertools.count()
        for number, line in lines:
            if match := self.line.fullmatch(line):
                score = float(match["score"])
                # Sockeye gives an empty sentence the cost -inf.
                entry = Entry(without_subwords(_text(match)), -abs(score) if self.costs else score)
                yield number, int(match["sentence"]) if numbered else next(places), entry
            elif line.strip() and not (
                is_noise(line) and not is_fragment(line) if numbered else is_log(line)
            ):
                raise InputError(
                    f"{path}:{number}: expected '{self.layout}' as in the other lines, got "
                    f"{line[:60]!r}."
                )


FORMATS = [
    Columns(
        "mmvnmt",
        "sentence<tab>score<tab>text",
        re.compile(rf" *(?P<sentence>[0-9]{{1,12}}) *\t{_SCORE}(?:\t(?P<text>.*))?"),
    ),
    Columns("sockeye", "score<tab>text", re.compile(rf"{_SCORE}(?:\t(?P<text>.*))?"), costs=True),
    Columns(
        "ctranslate2", "score ||| text", re.compile(rf"{_SCORE}(?:\|\|\|(?![|\t])(?P<text>.*))?")
    ),
    Columns("opennmt", "text<tab>score", re.compile(rf"(?P<text>.*)\t{_SCORE}\t*")),
]


def _text(match: re.Match[str]) -> str:
    text = (match["text"] or "").strip(" \t")
    return without_alignments(text) if "|||" in text else text
