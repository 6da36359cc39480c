"""What `fairseq-generate` and `fairseq-interactive` print.

Sentences come out of order, among log lines, so they are sorted in a temporary database.
"""

import itertools
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.entries import (
    MAX_CANDIDATES,
    NUMBER,
    Entry,
    NumberedLines,
    SentenceList,
    best_first,
    impossible_score,
    is_in_pieces,
    without_subwords,
)
from fairseq_mmvnmt.text.nbest.not_text import is_fragment

CANDIDATE = re.compile(rf"[HD]-[0-9]{{1,12}}\t(?:{NUMBER}|nan)(?:\t|$)")
_LINE = re.compile(r"([SHDP])-([0-9]{1,12})(?:\t|$)(.*)")
_UNUSED_LINE = re.compile(r"[A-Z]-[0-9]+\t")  # references, alignments and so on
_NATS_A_BIT = math.log(2)

_Row = tuple[int, str, str, str]  # sentence, kind, the rest of the line, FILE:LINE


def read_fairseq(
    name: object, shards: Iterable[tuple[Path, NumberedLines]]
) -> Iterator[SentenceList]:
    with _scratch_database(name) as database:
        database.execute("create table lines (sentence, kind, rest, place)")
        database.executemany("insert into lines values (?, ?, ?, ?)", _rows(shards))
        database.execute("create index by_sentence on lines (sentence)")
        kinds = {kind for (kind,) in database.execute("select distinct kind from lines")}
        final = "D" if "D" in kinds else "H"  # D- lines are H- lines after --bpe and --tokenizer
        _check_for_gaps(name, database, final)
        sample = database.execute("select rest from lines where kind = ? limit 999", (final,))
        texts = [text for (rest,) in sample if (text := rest.partition("\t")[2])]
        in_pieces = 2 * sum(map(is_in_pieces, texts)) > len(texts)  # with no --post-process

        ordered = database.execute("select * from lines order by sentence, rowid")
        for _, rows in itertools.groupby(ordered, key=lambda row: row[0]):
            yield _sentence(rows, kinds, final, in_pieces)


@contextmanager
def _scratch_database(name: object) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:  # on disk, once it outgrows a small cache
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(
            f"{name} cannot be sorted: {error}. Set TMPDIR to a roomier folder."
        ) from None


def _rows(shards: Iterable[tuple[Path, NumberedLines]]) -> Iterator[_Row]:
    for path, lines in shards:
        for number, line in lines:
            if match := _LINE.fullmatch(line):
                yield int(match[2]), match[1], match[3], f"{path}:{number}"
            elif not _UNUSED_LINE.match(line) and is_fragment(line):
                raise InputError(
                    f"{path}:{number}: {line[:60]!r} is part of a candidate, and no whole line of "
                    "fairseq's. Give its output as it was written."
                )


def _check_for_gaps(name: object, database: sqlite3.Connection, kind: str) -> None:
    (last,) = database.execute("select max(sentence) from lines").fetchone()
    query = "select distinct sentence from lines where kind = ? order by sentence"
    gaps: list[int] = []
    due = found = 0
    for (sentence,) in itertools.chain(database.execute(query, (kind,)), [(last + 1,)]):
        gaps += range(due, sentence)[: 5 - len(gaps)]
        due, found = sentence + 1, found + 1
    if gaps:
        raise InputError(
            f"{name} has no translation of {due - found:,} sentences, first "
            f"{', '.join(map(str, gaps))}. It is cut off, or is one shard of several; give all "
            "shards to one --nbest."
        )


def _sentence(rows: Iterable[_Row], kinds: set[str], final: str, in_pieces: bool) -> SentenceList:
    seen: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for sentence, kind, rest, place in rows:
        if kind == "S" and seen["S"]:
            raise InputError(f"{place}: sentence {sentence} comes a second time.")
        seen[kind].append((rest, place))
        if kind in "DP" and "H" in kinds and len(seen[kind]) != len(seen["H"]):
            raise InputError(
                f"{place}: this {kind}- line does not follow its own H- line. Give fairseq's "
                "output as it was written, or its H- lines alone."
            )
        if len(seen[kind]) > MAX_CANDIDATES:
            raise InputError(f"{place}: a sentence has over {MAX_CANDIDATES:,} candidates.")
    if len({len(seen[kind]) for kind in kinds - {"S"}}) > 1:
        raise InputError(f"{place}: sentence {sentence} lacks a D- or P- line. It is cut off.")

    entries = []
    for rank, (rest, place) in enumerate(seen[final]):
        score, _, text = rest.partition("\t")
        try:
            in_nats, features = float(score) * _NATS_A_BIT, ""
            if seen["P"]:  # the score is divided by a power of the length; the total is not
                bits = list(map(float, seen["P"][rank][0].split()))
                features = f"total= {sum(bits) * _NATS_A_BIT} tokens= {len(bits)}"
        except ValueError:
            in_nats = math.nan
        if math.isnan(in_nats):
            raise InputError(f"{place}: expected a score, a tab and a translation, then P- scores.")
        if in_nats == math.inf:
            raise impossible_score(place)
        entries.append(Entry(without_subwords(text, in_pieces), in_nats, features))
    source = seen["S"][0][0] if seen["S"] else None
    return best_first(entries, "fairseq", source and without_subwords(source))
