"""A JSON value on each line: Sockeye's, and what people save of Hugging Face's pipelines."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import without_colour
from fairseq_mmvnmt.text.nbest.entries import (
    Entry,
    NumberedLines,
    Sample,
    SentenceList,
    most,
    without_subwords,
)
from fairseq_mmvnmt.text.nbest.grouping import Row, by_number, counted
from fairseq_mmvnmt.text.nbest.not_text import is_log

_OBJECT = re.compile(r'[\s\[]*\{\s*"[^"]*"\s*:')
_STRING = re.compile(r'\s*".*"\s*')
_ESCAPE = re.compile(r'\\(?:u[0-9a-f]{4}|")')
_LINE_BREAK = re.compile(r"[\r\n]+")
_UNPRINTABLE = re.compile("[\0\ud800-\udfff]")

_OUTPUT_KEYS = {"translation_text", "generated_text", "prediction", "predictions", "predict"}
_OUTPUT_KEYS |= {"pred", "hypothesis", "hypotheses", "hyp", "mt"}
_TRANSLATION_KEYS = ("translations", "translation")  # beside one of those, a reference
_VAGUE_KEYS = {"output", "text"}  # taken only where no other key could hold the translation
_INPUT_KEYS = {"id", "src", "source", "input", "prompt", "ref", "reference"}
_NUMBER_KEYS = ("sentence_id", "id", "idx", "index")

_Record = tuple[int, Any, list[Entry]]  # a line's number, its value and its candidates


def fits(sample: Sample) -> bool:
    strings = all(_STRING.fullmatch(line) for _, line in sample)
    return most(sample, _OBJECT.match) or (strings and any(_ESCAPE.search(s) for _, s in sample))


def read_json_lines(
    path: Path, lines: NumberedLines, per_sentence: int | None
) -> Iterator[SentenceList]:
    records = _records(path, lines)
    head = list(itertools.islice(records, 2))
    number, record, entries = head[0]
    if len(head) == 1 and isinstance(record, list) and len(entries) > 1:
        raise InputError(
            f"{path}:{number}: the file is one JSON array, which may hold many sentences or one "
            "sentence's candidates. Write a line for each sentence."
        )
    fields = record if isinstance(record, dict) else {}
    format, first = "json", 0
    key = next((key for key in _NUMBER_KEYS if fields.get(key) in (0, 1)), None)
    if _is_sockeyes(fields):
        format, key, first = "sockeye-json", "sentence_id", 1
    elif per_sentence and len(entries) == 1:
        key = None  # which may count lines
    elif key is not None:
        first = int(fields[key])
    rows = _rows(path, itertools.chain(head, records), key)
    if key is None and len(entries) == 1:
        rows = counted(path, rows, per_sentence)
    return by_number(path, rows, format, first=first, direction_assumed=True)


def _records(path: Path, lines: NumberedLines) -> Iterator[_Record]:
    unscored, keys = set(), set()
    for number, line in lines:
        try:
            record = json.loads(line)
            candidates = _candidates(record)
            entries = [_entry(text, score) for text, score in candidates]
            unscored |= {score is None for _, score in candidates}
            if len(unscored) > 1:
                raise InputError("some candidates up to here have a score, and some have none.")
            if isinstance(record, dict):  # or else a source would stand in for a lost translation
                keys.add(_text_key(record).removesuffix("s"))
            if len(keys) > 1:
                raise InputError("the translation is not under the same key as on earlier lines.")
        except (ValueError, RecursionError, OverflowError) as error:
            if not line.strip() or is_log(line):
                continue
            cause = error if isinstance(error, InputError) else "is not a whole JSON value."
            raise InputError(f"{path}:{number}: {cause}") from None
        yield number, record, entries


def _rows(path: Path, records: Iterator[_Record], key: str | None) -> Iterator[Row]:
    for place, (number, record, entries) in enumerate(records):
        sentence = record.get(key) if key and isinstance(record, dict) else place
        if not isinstance(sentence, int):
            raise InputError(f"{path}:{number}: lacks the sentence's number, {key!r}.")
        yield from ((number, sentence, entry) for entry in entries)


def _candidates(record: Any) -> list[tuple[Any, Any]]:
    """Texts and scores."""
    if isinstance(record, str):
        return [(record, None)]
    if isinstance(record, list) and record and all(isinstance(i, dict | list) for i in record):
        return [candidate for item in record for candidate in _candidates(item)]
    if not isinstance(record, dict):
        raise InputError("expected a JSON object, or an array of them.")
    texts = record[_text_key(record)]
    scores: Any
    if not isinstance(texts, list):
        texts, scores = [texts], [record.get("score")]
    elif texts and isinstance(texts[0], dict):
        return _candidates(texts)
    else:
        scores = record.get("scores", record.get("sequences_scores", [None] * len(texts)))
    if not (texts and isinstance(scores, list) and len(scores) == len(texts)):
        raise InputError("expected some translations in this JSON, and as many scores.")
    if _is_sockeyes(record):  # a cost, then those of any target factors; -inf for an empty line
        costs = (score[0] if isinstance(score, list) and score else score for score in scores)
        scores = [-abs(cost) if isinstance(cost, int | float) else cost for cost in costs]
    return list(zip(texts, scores, strict=True))


def _is_sockeyes(record: dict[str, Any]) -> bool:
    return {"sentence_id", "translation", "score"} <= record.keys()


def _text_key(record: dict[str, Any]) -> str:
    keys = _OUTPUT_KEYS & record.keys()
    if not keys or _is_sockeyes(record):  # which passes on the keys of its input
        keys = set([key for key in _TRANSLATION_KEYS if key in record][:1])
    if not keys:
        others = {key for key, value in record.items() if isinstance(value, str | list)}
        keys = others - _INPUT_KEYS if others - _INPUT_KEYS <= _VAGUE_KEYS else set()
    if len(keys) != 1:
        raise InputError(
            f"it is unclear which key of this JSON holds the translation: {list(record)!a:.99}. "
            'Keep one, named "translation_text".'
        )
    return keys.pop()


def _entry(text: Any, score: Any) -> Entry:
    if not isinstance(text, str) or _UNPRINTABLE.search(text):
        raise InputError(f"expected a translation in this JSON, got {text!a:.60}.")
    if score is not None and (not isinstance(score, int | float) or math.isnan(score)):
        raise InputError(f"expected a score in this JSON, got {score!a:.60}.")
    text = _LINE_BREAK.sub(" ", without_colour(text)).strip(" ")
    return Entry(without_subwords(text), float(score or 0))
