"""Readers of n-best lists, as Moses and `fairseq-generate` write them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.subwords import SPACE, join_pieces, subword_scheme

NumberedLines = Iterator[tuple[int, str]]

_MOSES_LINE = re.compile(r"\s*([0-9]{1,12})\s*\|\|\|(.*?)\|\|\|(.*)")
_MOSES_SEGMENT = re.compile(r" \|[0-9]+-[0-9]+\|(?= |$)")
_FAIRSEQ_LINE = re.compile(r"([STHDP])-([0-9]{1,12})(?:\t|$)(.*)")
_FAIRSEQ_HYPOTHESIS = re.compile(r"-?(?:[0-9.]+(?:e[-+]?[0-9]+)?|inf)(?:\t(.*))?")


def read_nbest(path: Path) -> Iterator[list[str]]:
    """Each sentence's candidates, from sentence 0 on, with the system's own best first."""
    lines = enumerate(read_lines(path), 1)
    for first in lines:
        for pattern, reader in ((_MOSES_LINE, _read_moses), (_FAIRSEQ_LINE, _read_fairseq)):
            if pattern.fullmatch(first[1]):
                yield from reader(path, itertools.chain([first], lines))
                return
    raise InputError(
        f"{path} holds no candidates. Expected Moses's '0 ||| text ||| features ||| score' "
        "or fairseq-generate's 'H-0<tab>score<tab>text'."
    )


def merge_nbest(paths: Sequence[Path], top: int | None = None) -> Iterator[list[str]]:
    """Each sentence's distinct candidates among the first `top` of every list, in order."""
    for sentence, lists in enumerate(itertools.zip_longest(*map(read_nbest, paths))):
        if None in lists:
            longer = next(path for path, found in zip(paths, lists, strict=True) if found)
            raise InputError(
                f"{paths[lists.index(None)]} ends after {sentence:,} sentences, but {longer} "
                "goes on. The lists must translate the same source file."
            )
        yield list(dict.fromkeys(text for candidates in lists for text in candidates[:top]))


def _read_moses(path: Path, lines: NumberedLines) -> Iterator[list[str]]:
    """Streams, as Moses writes its sentences in order."""
    current = 0
    candidates: list[str] = []
    fields = 0
    for number, line in lines:
        if not line.strip():
            continue
        match = _MOSES_LINE.fullmatch(line)
        if match is None or not match[3].strip():
            raise InputError(
                f"{path}:{number}: expected 'sentence ||| text ||| features ||| score', "
                f"got {line[:60]!r}."
            )
        fields = fields or line.count("|||")
        if line.count("|||") != fields:
            raise InputError(
                f"{path}:{number}: has {line.count('|||') + 1} fields where the lines before have "
                f"{fields + 1}. The line is cut off, or its text holds '|||'."
            )
        sentence = int(match[1])
        if candidates and sentence == current + 1:
            yield candidates
            current, candidates = sentence, []
        if sentence != current:
            raise InputError(
                f"{path}:{number}: sentence {sentence} comes where sentence "
                f"{current + bool(candidates)} is due. Sentences must run from 0 with no gap."
            )
        candidates.append(_MOSES_SEGMENT.sub("", match[2]).strip(" \t"))
    yield candidates


def _read_fairseq(path: Path, lines: NumberedLines) -> Iterator[list[str]]:
    """Reads the whole file, as fairseq writes its sentences out of order, among log lines."""
    by_sentence: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, line in lines:
        if not (match := _FAIRSEQ_LINE.fullmatch(line)):
            continue
        kind, text, seen = match[1], match[3], by_sentence[int(match[2])]
        if kind == "S" and seen["S"]:
            raise InputError(f"{path}:{number}: sentence {match[2]} comes a second time.")
        if kind in "HD":
            if not (hypothesis := _FAIRSEQ_HYPOTHESIS.fullmatch(text)):
                raise InputError(f"{path}:{number}: expected a score, a tab and a translation.")
            text = hypothesis[1] or ""
        seen[kind].append(text if kind in "HD" else "")

    # D- lines are the H- lines after `--bpe` and `--tokenizer`.
    kind = "D" if any(seen["D"] for seen in by_sentence.values()) else "H"
    lists = {sentence: seen[kind] for sentence, seen in by_sentence.items() if seen[kind]}
    if missing := max(by_sentence) + 1 - len(lists):
        gaps = itertools.islice((i for i in range(max(by_sentence) + 1) if i not in lists), 5)
        raise InputError(
            f"{path} has no translation of {missing:,} sentences, first "
            f"{', '.join(map(str, gaps))}. It is cut off, or is one shard of several."
        )
    # Output made without `--post-process` is still in subwords.
    texts = [text for candidates in lists.values() for text in candidates if text]
    in_pieces = 2 * sum(text.startswith(SPACE) for text in texts) > len(texts)
    in_bpe = subword_scheme([word for text in texts if "@@ " in text for word in text.split()[:-1]])
    for sentence in range(len(lists)):
        if in_pieces:
            yield [join_pieces(text.split(" ")) for text in lists[sentence]]
        else:
            yield [text.replace("@@ ", "") if in_bpe else text for text in lists[sentence]]
