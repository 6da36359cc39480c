"""Gathers a file's candidates into sentences, by their numbers or by counting."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.entries import (
    MAX_CANDIDATES,
    Entry,
    SentenceList,
    best_first,
    impossible_score,
)

Row = tuple[int, int, Entry]  # its line in the file, its sentence, and a candidate

_ENOUGH_RISES = 8  # to show that a list is the wrong way up
_LINES_SEARCHED_FOR_RUNS = 10_000
_LEAST_ODDS_OF_RUNS = 10_000  # against their coming about by chance


def by_number(
    path: Path,
    rows: Iterable[Row],
    format: str,
    *,
    first: int = 0,
    score_ends_line: bool = False,
    direction_assumed: bool = False,
) -> Iterator[SentenceList]:
    """Streams, as these tools write their sentences in order.

    `direction_assumed` says that only a convention tells whether higher scores are better.
    """
    current, previous = first, 0.0
    entries: list[Entry] = []
    falls = ties = rises = last_rise = 0
    for number, sentence, entry in rows:
        if entry.score == math.inf:
            raise impossible_score(f"{path}:{number}")
        if sentence != current:
            if not entries or sentence != current + 1:
                raise InputError(
                    f"{path}:{number}: sentence {sentence} comes where sentence "
                    f"{current + bool(entries)} is due. Sentences must run from {first} with no "
                    "gap."
                )
            yield best_first(entries, format)
            current, entries = sentence, []
        elif not entries:
            pass
        elif entry.score < previous:
            falls += 1
        elif entry.score == previous:
            ties += 1
        else:
            rises, last_rise = rises + 1, number
            if direction_assumed and rises == _ENOUGH_RISES and not falls:
                raise InputError(
                    f"{path}:{number}: in the {format} format, these scores put the best candidate "
                    "last. Write them as log-probabilities, with the best first."
                )
        previous = entry.score
        entries.append(entry)
        if len(entries) > MAX_CANDIDATES:
            raise InputError(f"{path}:{number}: a sentence has over {MAX_CANDIDATES:,} candidates.")
    if score_ends_line and falls + ties >= 5 and (rises, last_rise) == (1, number):
        raise InputError(f"{path}:{number}: the last score alone is out of order. It is cut off.")
    yield best_first(entries, format)


def counted(path: Path, rows: Iterator[Row], per_sentence: int | None) -> Iterator[Row]:
    """Renumbers rows that come numbered as if each line were a sentence."""
    head = list(itertools.islice(rows, _LINES_SEARCHED_FOR_RUNS))
    run = _length_of_runs([entry.score for _, _, entry in head])
    if run and (per_sentence is None or run % per_sentence):
        raise InputError(
            f"{path}:{head[run][0]}: the scores start afresh every {run} lines, as in a list with "
            f"{run} candidates for each sentence. If it is one, pass --per-sentence {run}."
        )
    size = per_sentence or 1
    for number, place, entry in itertools.chain(head, rows):
        yield number, place // size, entry
    if (place + 1) % size:
        raise no_multiple(path, place + 1, size)


def no_multiple(path: Path, lines: int, per_sentence: int) -> InputError:
    return InputError(
        f"{path} has {lines:,} lines, which is no multiple of --per-sentence {per_sentence}. "
        "It is cut off, or the number is wrong."
    )


def _length_of_runs(scores: list[float]) -> int | None:
    """N, if the scores fall in runs of N lines too regularly for chance."""
    run = math.gcd(*(place for place in range(1, len(scores)) if scores[place] > scores[place - 1]))
    if run < 2:
        return None
    distinct = (len(set(scores[start : start + run])) for start in range(0, len(scores), run))
    log_odds = sum(math.lgamma(count + 1) for count in distinct)
    return run if log_odds > math.log(_LEAST_ODDS_OF_RUNS) else None
