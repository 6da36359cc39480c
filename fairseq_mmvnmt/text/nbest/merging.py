"""Several systems' lists, side by side with the source and the references, in one form."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.agreement import check_alike, check_like_references, common_spelling
from fairseq_mmvnmt.text.form.description import FormEvidence, TextForm
from fairseq_mmvnmt.text.form.order import OrderCheck
from fairseq_mmvnmt.text.form.spelling import single_spaced, unescape
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.belonging import SourceCheck, per_sentence_hint
from fairseq_mmvnmt.text.nbest.entries import Entry, SentenceList, without_subwords
from fairseq_mmvnmt.text.nbest.not_text import read_sentences
from fairseq_mmvnmt.text.nbest.reading import name_of, read_nbest

FIRST_CHECK = 200  # sentences after which a fault of form is named, before models score the rest
_TEXT = attrgetter("text")


@dataclass(frozen=True)
class Inputs:
    lists: Sequence[Sequence[Path]]  # each list's shards
    top: Sequence[int | None]  # how many candidates to take from each
    unescape: bool = False
    source: Path | None = None
    references: Sequence[Path] = ()
    images: Path | None = None
    per_sentence: Sequence[int | None] = ()  # each list's lines a sentence, if it has no numbers
    spelling: TextForm | None = None  # escapes and accents to give the lists; else the first's
    check_tokens: bool = False  # against the references'
    check_case: bool = False
    check_order: bool = True


@dataclass(frozen=True)
class Sentence:
    number: int
    texts: list[str]  # the distinct candidates, in the order of the lists
    systems: list[dict[int, Entry]]  # for each list, best first: a place in `texts`, and its entry
    source: str = ""
    references: Sequence[str] = ()
    formats: Sequence[str] = ()  # of each list
    forms: Sequence[FormEvidence] = ()  # of each list, from all that has been read of it


def merged(inputs: Inputs) -> Iterator[Sentence]:
    """Streams. A fault that only the end of the files can show is raised there."""
    names = [name_of(shards) for shards in inputs.lists]
    targets = _Targets(inputs, names)
    check_sources = inputs.source and inputs.check_order
    sources = [SourceCheck(name, inputs.source) for name in names if check_sources]
    for number, (lists, lines) in enumerate(_rows(inputs, names)):
        source = lines.get(inputs.source, "")
        for check, found in zip(sources, lists, strict=False):
            check.add(number, source, found)
        entries = [found.entries[:top] for found, top in zip(lists, inputs.top, strict=True)]
        candidates, references = targets.add(entries, [lines[p] for p in inputs.references])
        targets.check_order(lists, references)
        if number + 1 == FIRST_CHECK:
            targets.check_forms()
        formats, forms = [found.format for found in lists], targets.lists
        yield Sentence(number, *distinct(candidates, entries), source, references, formats, forms)
    for check in sources:
        check.finish()
    targets.finish()


def distinct(
    candidates: Sequence[Sequence[str]], entries: Sequence[Sequence[Entry]]
) -> tuple[list[str], list[dict[int, Entry]]]:
    """A `Sentence`'s `texts` and `systems`, from each list's texts and their entries."""
    places: dict[str, int] = {}
    systems: list[dict[int, Entry]] = [{} for _ in entries]
    for system, texts, own in zip(systems, candidates, entries, strict=True):
        for text, entry in zip(texts, own, strict=True):
            system.setdefault(places.setdefault(text, len(places)), entry)
    return list(places), systems


def in_chunks(sentences: Iterator[Sentence], candidates: int = 8192) -> Iterator[list[Sentence]]:
    """Enough candidates at a time to batch well, and few enough to keep memory flat."""
    chunk, count = [], 0
    for sentence in sentences:
        chunk.append(sentence)
        count += len(sentence.texts)
        if count >= candidates:
            yield chunk
            chunk, count = [], 0
    if chunk:
        yield chunk


def _rows(
    inputs: Inputs, names: list[str]
) -> Iterator[tuple[Sequence[SentenceList], dict[Path | None, str]]]:
    """For each sentence, its part of each list and its line of each other file."""
    files = list(dict.fromkeys(filter(None, [inputs.source, inputs.images, *inputs.references])))
    sizes = inputs.per_sentence or [None] * len(names)
    streams: list[Iterator[Any]] = [
        read_nbest(*shards, per_sentence=size)
        for shards, size in zip(inputs.lists, sizes, strict=True)
    ]
    streams += (read_sentences(f) if f in inputs.references else read_lines(f) for f in files)
    rows = itertools.zip_longest(*streams)
    for number, row in enumerate(rows):
        if None not in row:
            yield row[: len(names)], dict(zip(files, row[len(names) :], strict=True))
            continue
        counts, only_blank = [number] * len(streams), True
        for rest in itertools.chain([row], rows):
            counts = [count + (item is not None) for count, item in zip(counts, rest, strict=True)]
            only_blank = only_blank and all(map(_is_blank, rest))
        if only_blank and number:  # empty lines after the last sentence
            return
        odd = next(i for i, count in enumerate(counts) if count != counts[0])
        longer = max(0, odd, key=counts.__getitem__)
        hint = longer < len(names) and per_sentence_hint(row[longer], counts[longer], number)
        raise InputError(
            f"{[*names, *files][odd]} has {counts[odd]:,} sentences but {names[0]} has "
            f"{counts[0]:,}."
            + (
                hint
                or " One is cut off, or they belong to different source files; empty lines count."
            )
        )


def _is_blank(item: SentenceList | str | None) -> bool:
    if isinstance(item, SentenceList):
        return item.format == "plain" and not any(entry.text.strip() for entry in item.entries)
    return not (item and item.strip())


class _Targets:
    """Gives the lists and the references one spelling, and checks their forms and their order."""

    def __init__(self, inputs: Inputs, names: list[str]) -> None:
        self._inputs, self._names = inputs, names
        self.lists = [FormEvidence() for _ in names]
        self._references = [FormEvidence() for _ in inputs.references]
        first, *others = [*map(str, inputs.references), *names]
        self._orders = [OrderCheck(name, first, True) for name in others if inputs.check_order]

    def add(
        self, lists: list[list[Entry]], references: list[str]
    ) -> tuple[list[list[str]], list[str]]:
        """One sentence's candidates from each list, and its references."""
        candidates = [single_spaced(list(map(_TEXT, entries))) for entries in lists]
        if self._inputs.unescape:
            candidates = [list(map(unescape, texts)) for texts in candidates]
        references = list(map(without_subwords, references))
        for evidence, texts in zip(self.lists, candidates, strict=True):
            evidence.add(*texts)
        for evidence, line in zip(self._references, references, strict=True):
            evidence.add(line)
        respell = common_spelling([*self.lists, *self._references], self._inputs.spelling)
        return list(map(respell, candidates)), respell(references)

    def check_order(self, lists: Sequence[SentenceList], references: list[str]) -> None:
        first = references[0] if references else lists[0].entries[0].text
        # A list that has the very sentence is in its place, whatever it ranks first.
        bests = (
            first if first in map(_TEXT, found.entries) else found.entries[0].text
            for found in lists
        )
        for check, line in zip(self._orders, [*references, *bests][1:], strict=False):
            check.add(line, first)

    def check_forms(self) -> None:
        inputs = self._inputs
        lists = [(name, each.form()) for name, each in zip(self._names, self.lists, strict=True)]
        for earlier, later in itertools.combinations(lists, 2):
            check_alike(*later, *earlier)
        references = [each.form() for each in self._references]
        for name, form in [*lists, *zip(inputs.references, references, strict=True)]:
            for first in references[:1]:
                check_like_references(name, form, first, inputs.check_tokens, inputs.check_case)

    def finish(self) -> None:
        if self._references and not self._references[0].lines:
            raise InputError(f"{self._inputs.references[0]} is empty.")
        self.check_forms()
        for check in self._orders:
            check.finish()
