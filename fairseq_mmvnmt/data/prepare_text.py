"""The text half of `mmvnmt prepare`: the user's files into SPLIT.LANGUAGE, all in one form."""

import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_mmvnmt.data.folder import is_training, needs_target
from fairseq_mmvnmt.data.split_form import (
    SAMPLE,
    first_lines,
    form_conflict,
    multi30k_conflict,
    other_than_sentences,
)
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import form_of
from fairseq_mmvnmt.text.form.spelling import compose, escape, unescape
from fairseq_mmvnmt.text.lines import OPENERS, read_lines, write_lines
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k
from fairseq_mmvnmt.text.subwords import MAX_TOKENS, SPACE

logger = logging.getLogger(__name__)

_SUBWORD = re.compile(rf"\w@@ |^{SPACE}")


@dataclass(frozen=True)
class TextInputs:
    source: str
    target: str
    prefixes: Mapping[str, Path]  # for each split; its files are PREFIX.LANGUAGE
    tokenize: bool = False
    tokenized: bool = False
    vocabulary: int | None = None
    max_tokens: int = MAX_TOKENS
    accept_corpus: bool = False
    case_marks: bool = False
    split_digits: bool = False


@dataclass
class CopiedText:
    origins: dict[str, dict[str, Path]] = field(default_factory=dict)  # by split and language
    counts: dict[str, int] = field(default_factory=dict)  # sentences in each split
    faults: list[str] = field(default_factory=list)


def copy_text(text: TextInputs, work: Path, existing: Path | None) -> CopiedText:
    """Write each split's sentences, as the model will see them, to `work`."""
    copied = CopiedText()
    for split in sorted(text.prefixes, key=lambda split: split != "train"):
        copied.origins[split] = find_files(text, split)
        counts = {}
        for language, path in copied.origins[split].items():
            training, copy = (existing or work) / f"train.{language}", work / f"{split}.{language}"
            sample = first_lines(training) if training.exists() else []
            lines = _sentences(path, language, text, sample)
            if is_training(split):  # white space of any kind is as empty as nothing
                lines = (line.strip() and line for line in lines)
            write_lines(copy, lines)
            counts[path] = sum(1 for _ in read_lines(copy))
            if counts[path] == 0:
                raise InputError(f"{path} is empty.")
            copied.faults += other_than_sentences(path)
            if conflict := form_conflict(first_lines(copy), form_of(sample)):
                copied.faults.append(f"{path} {conflict}. Prepare it as the training text was.")
        if len(set(counts.values())) > 1:
            sizes = " but ".join(f"{path} has {count:,} lines" for path, count in counts.items())
            raise InputError(f"{sizes}.\nThey must match line for line, and empty lines count.")
        copied.counts[split] = max(counts.values())
    return copied


def find_files(text: TextInputs, split: str) -> dict[str, Path]:
    found = {}
    for language in (text.source, text.target):
        plain = Path(f"{text.prefixes[split]}.{language}")
        if path := next(filter(Path.exists, (Path(f"{plain}{e}") for e in ("", *OPENERS))), None):
            found[language] = path
        elif language == text.source or needs_target(split):
            raise InputError(f"{plain} does not exist, nor does it as .gz or .xz.")
        else:
            logger.warning(f"{split} will have no references, as {plain} does not exist")
    return found


def _sentences(path: Path, language: str, text: TextInputs, sample: list[str]) -> Iterator[str]:
    """A file's lines, as near as is safe to the form of `sample`, the training text."""
    training = form_of(sample)
    lines: Iterator[str] = map(compose, read_lines(path))
    if text.tokenize or (text.tokenized and not multi30k_conflict(sample, language)):
        lines = _in_multi30k_form(lines, path, language, text.tokenized)
        return map(unescape, lines) if training.tokenized and training.escaped is False else lines
    first = list(itertools.islice(lines, SAMPLE))
    lines = itertools.chain(first, lines)
    if training.tokenized and {training.escaped, form_of(first).escaped} == {True, False}:
        logger.warning(f"{path}: wrote its ' or &apos; and the like as the training text does")
        return map(escape if training.escaped else unescape, lines)
    return lines


def _in_multi30k_form(
    lines: Iterator[str], path: Path, language: str, expected: bool
) -> Iterator[str]:
    """If the lines are `expected` to have that form, says how many had not."""
    first = list(itertools.islice(lines, SAMPLE))
    if 4 * sum(bool(_SUBWORD.search(line)) for line in first) > len(first):
        raise InputError(f"{path} is split into subwords. Join them, as prepare learns its own.")
    given, copies = itertools.tee(itertools.chain(first, lines))
    changed = first_changed = number = 0
    for number, line in enumerate(tokenize_like_multi30k(copies, language), 1):
        if line != next(given):
            changed, first_changed = changed + 1, first_changed or number
        yield line
    if changed and expected:
        logger.warning(
            f"{path}: put {changed:,} of {number:,} lines, from line {first_changed:,} on, into "
            "Multi30k's form (lower case, tokenised, &apos; for '). Without --tokenized, "
            "a new folder keeps text as it is."
        )
