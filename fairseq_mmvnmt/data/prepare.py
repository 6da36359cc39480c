"""Text, image lists and features in; a folder that fairseq can train from out."""

import filecmp
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.data.binarize import binarize, write_dictionary
from fairseq_mmvnmt.data.folder import IMAGES, RECORD, SUBWORDS, FolderRecord, read_subwords
from fairseq_mmvnmt.data.prepare_images import ImageInputs, prepare_images
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import PARTIAL, locked_folder, scratch_folder
from fairseq_mmvnmt.text.lines import OPENERS, read_lines, write_lines
from fairseq_mmvnmt.text.subwords import Subwords

logger = logging.getLogger(__name__)

DEFAULT_VOCABULARY = 8000


@dataclass(frozen=True)
class TextInputs:
    source: str
    target: str
    prefixes: Mapping[str, Path]  # for each split; its files are PREFIX.LANGUAGE
    tokenize: bool = False
    tokenized: bool = False
    vocabulary: int | None = None


def prepare(text: TextInputs, images: ImageInputs, output: Path) -> None:
    """Make the folder `output`, or add splits to it. A failure leaves it as it was."""
    with locked_folder(output):
        _prepare(text, images, output)


def _prepare(text: TextInputs, images: ImageInputs, output: Path) -> None:
    before = FolderRecord.read(output)
    _check_request(text, before, output)
    record = before or FolderRecord(text.source, text.target, text.tokenize or text.tokenized, {})

    with scratch_folder(output if output.exists() else output.parent) as scratch:
        work = scratch / "folder"
        work.mkdir()
        counts = {split: _copy_text(text, split, work) for split in text.prefixes}
        prepare_images(images, counts, work, output if before else None)

        languages = record.source, record.target
        if before:
            subwords = read_subwords(output)
        else:
            lines = itertools.chain(*(read_lines(work / f"train.{lang}") for lang in languages))
            subwords = Subwords.train(lines, text.vocabulary or DEFAULT_VOCABULARY)
            (work / SUBWORDS).write_bytes(subwords.model)
            logger.info(f"learnt {len(subwords.pieces):,} subwords")

        piece_counts = np.zeros(len(subwords.pieces), np.int64)
        for split, language in itertools.product(counts, languages):
            if (plain := work / f"{split}.{language}").exists():
                found = binarize(
                    plain, subwords, work / f"{split}.{'-'.join(languages)}.{language}"
                )
                piece_counts += found * (split == "train")
        replace(record, splits=record.splits | counts).write(work)

        if not before:
            for language in languages:
                write_dictionary(work / f"dict.{language}.txt", subwords, piece_counts)
        _publish(work, output)


def _publish(work: Path, output: Path) -> None:
    if not output.exists():
        work.replace(output)
        return
    for file in work.iterdir():
        old = output / file.name
        if file.name not in (IMAGES, RECORD) and old.exists() and not filecmp.cmp(file, old, False):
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
    if before.tokenized and not (text.tokenize or text.tokenized):
        raise InputError(
            f"{output} holds tokenised text. Pass --tokenize if the new text is raw, "
            "or --tokenized if it is not."
        )
    if not before.tokenized and (text.tokenize or text.tokenized):
        raise InputError(f"{output} holds text as it was given; drop --tokenize or --tokenized.")


def _copy_text(text: TextInputs, split: str, work: Path) -> int:
    """Write a split's sentences, as the model will see them, to SPLIT.LANGUAGE; count them."""
    counts = {}
    for language in (text.source, text.target):
        plain = Path(f"{text.prefixes[split]}.{language}")
        path = next(filter(Path.exists, (Path(f"{plain}{end}") for end in ("", *OPENERS))), None)
        if path is None:
            if language == text.source or re.fullmatch(r"(train|valid)\d*", split):
                raise InputError(f"{plain} does not exist, nor does it as .gz or .xz.")
            logger.warning(f"{split} will have no references, as {plain} does not exist")
            continue
        copy = work / f"{split}.{language}"
        write_lines(copy, _sentences(path, language, text.tokenize))
        counts[path] = sum(1 for _ in read_lines(copy))
        if counts[path] == 0:
            raise InputError(f"{path} is empty.")
    if len(set(counts.values())) > 1:
        sizes = " but ".join(f"{path} has {count:,} lines" for path, count in counts.items())
        raise InputError(f"{sizes}.\nThey must match line for line, and empty lines count.")
    return max(counts.values())


def _sentences(path: Path, language: str, tokenize: bool) -> Iterator[str]:
    if not tokenize:
        return read_lines(path)
    from fairseq_mmvnmt.text.moses import tokenize_like_multi30k  # takes a second to import

    return tokenize_like_multi30k(read_lines(path), language)
