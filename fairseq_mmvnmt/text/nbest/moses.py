"""Lists with `|||` between their fields: Moses's, Marian's and Nematus's.

Moses     sentence ||| text ||| features ||| score [||| segments ||| alignment]
Marian    sentence ||| text [||| alignment] [||| word scores] ||| features ||| score
Nematus   sentence ||| text ||| a cost for each model
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.entries import (
    MAX_CANDIDATES,
    Entry,
    NumberedLines,
    SentenceList,
    best_first,
    parse_features,
    without_subwords,
)

LINE = re.compile(r"\s*[0-9]{1,12}\s*\|\|\|.*\|\|\|.*")
_STUMP = re.compile(r"\s*[0-9]+\s*\|*")
_SEGMENT = re.compile(r"(?:^| )\|[0-9]+-[0-9]+\|(?= |$)")
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9.]+(?:[eE][-+]?[0-9]+)?|inf)\s*")
_ALIGNMENT = re.compile(r"(?:\s*[0-9]+-[0-9]+)+\s*")


def read_moses(path: Path, lines: NumberedLines) -> Iterator[SentenceList]:
    """Streams, as these tools write their sentences in order."""
    current, width, score_at = 0, 0, 0
    entries: list[Entry] = []
    in_order = 0
    out_of_order: list[int] = []  # the last two such lines
    for number, line in lines:
        fields = line.split("|||")
        if len(fields) == 1 and not _STUMP.fullmatch(line):
            continue  # empty, or from a log
        try:
            if not width:
                width, score_at = len(fields), _score_field(fields)
            if len(fields) != width:
                raise InputError(
                    f"{path}:{number}: has {len(fields)} fields where the lines before have "
                    f"{width}. The line is cut off, or its text holds '|||'."
                )
            sentence, entry = int(fields[0]), _entry(fields, score_at)
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"{path}:{number}: expected 'sentence ||| text ||| features ||| score', "
                f"got {line[:60]!r}."
            ) from None
        if entries and sentence == current + 1:
            yield best_first(entries, "moses" if score_at else "nematus")
            current, entries = sentence, []
        if sentence != current:
            raise InputError(
                f"{path}:{number}: sentence {sentence} comes where sentence "
                f"{current + bool(entries)} is due. Sentences must run from 0 with no gap."
            )
        if entries and entry.score > entries[-1].score:
            out_of_order = [*out_of_order[-1:], number]
        else:
            in_order += bool(entries)
        last = number
        entries.append(entry)
        if len(entries) > MAX_CANDIDATES:
            raise InputError(f"{path}:{number}: a sentence has over {MAX_CANDIDATES:,} candidates.")
    if in_order >= 5 and out_of_order == [last]:
        raise InputError(f"{path}:{last}: the last score alone is out of order. It is cut off.")
    yield best_first(entries, "moses" if score_at else "nematus")


def _score_field(fields: list[str]) -> int:
    """Its place, found from the first line; 0 in Nematus's lists."""
    if len(fields) == 3:
        return 0
    for place in range(3, len(fields)):
        if _NUMBER.fullmatch(fields[place]):
            parse_features(fields[place - 1])
            between = fields[2 : place - 1]
            if all(not f.strip() or _ALIGNMENT.fullmatch(f) or "WordScores=" in f for f in between):
                return place
    raise ValueError


def _entry(fields: list[str], score_at: int) -> Entry:
    text = fields[1].strip()
    if "|" in text:
        text = _SEGMENT.sub("", text).strip(" ")
    text = without_subwords(text)
    if score_at:
        entry = Entry(text, float(fields[score_at]), fields[score_at - 1])
    else:
        costs = list(map(float, fields[2].split() or [""]))
        if min(costs) < 0:  # a log-probability, which read as a cost would reverse the list
            raise ValueError
        entry = Entry(text, -sum(costs), f"cost= {fields[2]}")
    if math.isnan(entry.score):
        raise ValueError
    return entry
