"""Numbered lists with `|||` between their fields.

Moses       sentence ||| text ||| features ||| score [||| segments ||| alignment]
Marian      sentence ||| text [||| alignment] [||| word scores] ||| features ||| score
Nematus     sentence ||| text ||| a cost for each model
nmtpytorch  sentence ||| text ||| log-probability, as Nematus writes since it left Theano
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.entries import (
    NUMBER,
    Entry,
    NumberedLines,
    Sample,
    SentenceList,
    parse_features,
    without_subwords,
)
from fairseq_mmvnmt.text.nbest.grouping import Row, by_number
from fairseq_mmvnmt.text.nbest.marks import ALIGNMENT
from fairseq_mmvnmt.text.nbest.not_text import is_log, is_noise

LINE = re.compile(r"\s*[0-9]{1,12}\s*\|\|\|.*?\|\|\|")
_SEGMENT = re.compile(r"(?:^| )\|[0-9]+-[0-9]+\|(?= |$)")
_SCORE = re.compile(rf"\s*{NUMBER}\s*")
_ROUNDING = 1e-4  # by which a log-probability may be over 0, or a cost under it


def read_moses(path: Path, lines: NumberedLines, sample: Sample) -> Iterator[SentenceList]:
    """`sample` holds the first lines that match `LINE`."""
    number, line = sample[0]
    fields = line.split("|||")
    score_at, sign = 0, 0
    try:
        if len(fields) == 3:
            sign = _sign(sample)
            format = "nematus" if sign > 0 else "nmtpytorch"
        else:
            score_at = _score_field(fields)
            format = "marian" if fields[score_at - 1].lstrip().startswith("F0=") else "moses"
    except ValueError:
        raise _unexpected(path, number, line) from None
    rows = _rows(path, lines, len(fields), score_at, sign)
    return by_number(path, rows, format, score_ends_line=True, direction_assumed=sign > 0)


def _rows(path: Path, lines: NumberedLines, width: int, score_at: int, sign: int) -> Iterator[Row]:
    for number, line in lines:
        fields = line.split("|||")
        if len(fields) != width:
            if is_noise(line) if len(fields) == 1 else is_log(line):
                continue
            raise InputError(
                f"{path}:{number}: has {len(fields)} fields where the other lines have {width}. "
                "The line is cut off, or its text holds '|||'."
            )
        text = fields[1].strip()
        if "|" in text:
            if fields[1][0] == "|":  # no decoder puts a text's own bar against its separator
                raise _unexpected(path, number, line)
            text = _SEGMENT.sub("", text).strip(" ")
        try:
            sentence = int(fields[0])
            if score_at:
                score, features = float(fields[score_at]), fields[score_at - 1]
            else:
                score, features = _summed(fields[2], sign)
        except ValueError:
            if is_log(line):
                continue
            score = math.nan
        if math.isnan(score):
            raise _unexpected(path, number, line)
        yield number, sentence, Entry(without_subwords(text), score, features)


def _score_field(fields: list[str]) -> int:
    for place in range(3, len(fields)):
        if _SCORE.fullmatch(fields[place]):
            parse_features(fields[place - 1])
            if all(map(ALIGNMENT.fullmatch, fields[2 : place - 1])):
                return place
    raise ValueError


def _sign(sample: Sample) -> int:
    """1 for costs and -1 for log-probabilities, by the first score that is not about 0."""
    for _, line in sample:
        for word in line.rpartition("|||")[2].split():
            if _SCORE.fullmatch(word) and abs(value := float(word)) > _ROUNDING:
                return 1 if value > 0 else -1
    return 1


def _summed(field: str, sign: int) -> tuple[float, str]:
    score = 0.0
    for word in field.split() or [""]:
        if (log_prob := -sign * float(word)) > _ROUNDING:
            raise ValueError
        score += log_prob
    return score, f"cost= {field}" if sign > 0 else f"log_prob= {field}"


def _unexpected(path: Path, number: int, line: str) -> InputError:
    return InputError(
        f"{path}:{number}: expected 'sentence ||| text ||| features ||| score', or 'sentence ||| "
        f"text ||| score' with scores of one sign, got {line[:60]!r}."
    )
