"""Text, image lists and features in; a folder that fairseq can train from out."""

import filecmp
import itertools
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.data.binarize import write_dictionary
from fairseq_mmvnmt.data.corpus import Corpus, Marks
from fairseq_mmvnmt.data.folder import (
    RECORD,
    SUBWORDS,
    FolderRecord,
    is_training,
    read_casings,
    read_subwords,
    write_casings,
)
from fairseq_mmvnmt.data.prepare_images import ImageInputs, gather_images
from fairseq_mmvnmt.data.prepare_text import TextInputs, copy_text
from fairseq_mmvnmt.data.split_files import SplitFiles, marked_lines
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import PARTIAL, locked_folder, scratch_folder
from fairseq_mmvnmt.images.store import STORE_NAME
from fairseq_mmvnmt.text.casing import CASE_MARKS, Casing
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.subwords import Subwords

logger = logging.getLogger(__name__)

DEFAULT_VOCABULARY = 8000


def prepare(text: TextInputs, images: ImageInputs, output: Path) -> None:
    """Make the folder `output`, or add splits to it. A failure leaves it as it was."""
    with locked_folder(output):
        before = FolderRecord.read(output)
        _check_request(text, before, output)
        with scratch_folder(output if output.exists() else output.parent) as scratch:
            work = scratch / "folder"
            work.mkdir()
            _fill(work, text, images, output, before)
            _publish(work, output)


def _fill(
    work: Path, text: TextInputs, images: ImageInputs, output: Path, before: FolderRecord | None
) -> None:
    record = before or FolderRecord(
        text.source, text.target, text.tokenize or text.tokenized, {}, text.case_marks
    )
    languages = text.source, text.target
    copied = copy_text(text, work, output if before else None)
    gathered = gather_images(images, copied.counts, output if before else None)
    if before:
        subwords, casings = read_subwords(output), read_casings(output) if before.case_marks else {}
    else:
        subwords, casings = _learn_splitting(work, text)

    new, old = (
        SplitFiles(folder, record, languages, subwords, casings, text.max_tokens)
        for folder in (work, output)
    )
    added = [new.add(split, origins) for split, origins in copied.origins.items()]
    _report_overlaps(added, old)
    found = copied.faults + [fault for corpus in added for fault in corpus.faults()]
    if faults := "\n".join(dict.fromkeys(found)):  # two splits may be one file
        if not text.accept_corpus:
            raise InputError(f"{faults}\nIf the corpus is meant to be so, pass --accept-corpus.")
        logger.warning(faults)
    kept = {corpus.split: _usable(corpus) for corpus in added}
    for split, marks in kept.items():
        if not marks.all():
            new.keep(split, marks)
    gathered.write(work, kept)
    if not before:
        piece_counts = np.sum([side.symbol_counts() for side in new.read("train").sides], 0)
        for language in languages:
            write_dictionary(work / f"dict.{language}.txt", subwords, piece_counts)
    counts = {split: int(marks.sum()) for split, marks in kept.items()}
    replace(record, splits=record.splits | counts).write(work)


def _learn_splitting(work: Path, text: TextInputs) -> tuple[Subwords, dict[str, Casing]]:
    languages, casings = (text.source, text.target), {}
    if text.case_marks:
        casings = {lang: Casing.learn(read_lines(work / f"train.{lang}")) for lang in languages}
        write_casings(work, casings)
    lines = itertools.chain(*(marked_lines(work, "train", lang, casings) for lang in languages))
    size, reserved = text.vocabulary or DEFAULT_VOCABULARY, CASE_MARKS if casings else []
    subwords = Subwords.train(lines, size, reserved, text.split_digits)
    (work / SUBWORDS).write_bytes(subwords.model)
    logger.info(f"learnt {len(subwords.pieces):,} subwords")
    return subwords, casings


def _report_overlaps(added: list[Corpus], old: SplitFiles) -> None:
    more_training = any(is_training(corpus.split) for corpus in added)
    earlier = [
        old.read(split) for split in old.record.splits if more_training or is_training(split)
    ]
    training = [corpus for corpus in earlier + added if is_training(corpus.split)]
    for corpus in earlier + added:
        if overlap := corpus.overlap(training):
            logger.warning(f"{corpus.split}: {overlap}")


def _usable(corpus: Corpus) -> Marks:
    """The sentences to keep. Says what is dropped, and what is odd about the rest."""
    for remark in corpus.remarks():
        logger.warning(f"{corpus.split}: {remark}")
    if not is_training(corpus.split):
        return np.ones(len(corpus.source), bool)
    for pairs in corpus.unusable():
        logger.warning(f"{corpus.split}: dropped {pairs}, with any images")
    if not (kept := ~(corpus.empty | corpus.too_long)).any():
        raise InputError(f"No pair of {corpus.split} is left to train on.")
    return kept


def _publish(work: Path, output: Path) -> None:
    if not output.exists():
        work.replace(output)
        return
    for file in work.iterdir():
        old = output / file.name
        if (
            file.name not in (STORE_NAME, RECORD)
            and old.exists()
            and not filecmp.cmp(file, old, False)
        ):
            raise InputError(f"{old} exists, and would be replaced. Move it out of the folder.")
    # The record goes last: until it moves, the new splits can be added again.
    for file in sorted(work.iterdir(), key=lambda file: file.name == RECORD):
        file.replace(output / file.name)


def _is_free(output: Path) -> bool:
    """Whether it is an empty folder, but for what a killed `prepare` left."""
    if not output.is_dir():
        return False
    killed_while_publishing = any(output.glob(f"{PARTIAL}*/folder/{RECORD}"))
    return killed_while_publishing or all(f.name.startswith(PARTIAL) for f in output.iterdir())


def _check_request(text: TextInputs, before: FolderRecord | None, output: Path) -> None:
    for name in (text.source, text.target):
        if not re.fullmatch(r"\w+", name) or name == "images":
            raise InputError(f"{name!r} cannot name a language; use a code such as en or pt_BR.")
    if text.source == text.target:
        raise InputError(f"-s and -t must differ, but both are {text.source!r}.")
    if not text.prefixes:
        raise InputError("There is nothing to prepare. Pass --train, --valid, --test or --split.")
    for split in text.prefixes:
        if not re.fullmatch(r"\w[\w-]*", split):
            raise InputError(f"{split!r} cannot name a split; use letters, digits, _ and -.")

    if before is None:
        if output.exists() and not _is_free(output):
            raise InputError(f"{output} exists, and `mmvnmt prepare` did not make it.")
        if "train" not in text.prefixes:
            raise InputError(f"{output} is a new folder, so it needs --train.")
        return
    if {text.source, text.target} != {before.source, before.target}:
        raise InputError(f"{output} holds {before.source}-{before.target}, not these languages.")
    if repeated := sorted(before.splits.keys() & text.prefixes.keys()):
        raise InputError(
            f"{output} already has {', '.join(repeated)}. Give a new split its own name with "
            "--split NAME=PREFIX, or prepare another folder."
        )
    if text.vocabulary is not None:
        raise InputError(f"{output} already has its subwords, so --vocab-size cannot apply.")
    if text.case_marks and not before.case_marks:
        raise InputError(f"{output} was made without --case-marks, so they cannot apply.")
    if before.tokenized and not (text.tokenize or text.tokenized):
        raise InputError(
            f"{output} holds tokenised text. Pass --tokenize if the new text is raw, "
            "or --tokenized if it is not."
        )
    if not before.tokenized and (text.tokenize or text.tokenized):
        raise InputError(f"{output} holds text as it was given; drop --tokenize or --tokenized.")
