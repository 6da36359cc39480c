"""From the user's text and photographs to the data folder that `mmvnmt train` trains on."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fairseq_mmvnmt.data.folder import FolderRecord, is_training
from fairseq_mmvnmt.data.prepare import prepare
from fairseq_mmvnmt.data.prepare_images import ImageInputs
from fairseq_mmvnmt.data.prepare_text import TextInputs, find_files
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import scratch_folder
from fairseq_mmvnmt.images.patches import FULL_GRID
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.splits import image_list_path
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from fairseq_mmvnmt.training import recipe
from fairseq_mmvnmt.training.copying_pairs import copying_pairs
from fairseq_mmvnmt.training.work_folder import PHOTOGRAPHS

logger = logging.getLogger(__name__)

Pair = tuple[str, str, str]  # a source, its target, and its image's name or nothing


class Extraction(NamedTuple):
    """How features are made, if the user has only photographs."""

    photos: ImageSource
    patches: bool
    skip_unreadable: bool


def make_data(
    text: TextInputs, images: ImageInputs, extraction: Extraction, seed: int, data: Path
) -> None:
    """`data` appears only when it is whole. A rerun extracts only the photographs that are left."""
    text = with_recipes_subwords(text)
    listed = {*images.lists, *images.split_features}
    if images.lists and (lacking := {"valid", *filter(is_training, text.prefixes)} - listed):
        raise InputError(
            f"Pass --images {min(lacking)}=LIST too. An empty line in it stands for no image."
        )
    with scratch_folder(data.parent) as scratch:
        if images.lists and not (images.features or images.split_features):
            prepare(text, ImageInputs(), scratch / "text")  # a fault shows before hours of work
            store = _extracted(images.lists, extraction, data.parent)
            images = replace(images, features=store, extractor="")
        prepare(text, images, scratch / "data")
        add_copying_pairs(scratch / "data", text.source, text.target, seed)
        (scratch / "data").replace(data)


def add_copying_pairs(data: Path, source: str, target: str, seed: int) -> None:
    sources, targets, names = training_pairs(data, "train", source, target)
    made = [(x, y, names[i]) for i, x, y in copying_pairs(sources, targets, seed)]
    logger.info(f"made {len(made):,} more pairs, with invented names and numbers to copy")
    add_training_pairs(data, source, target, made, invented=True)


def with_recipes_subwords(text: TextInputs) -> TextInputs:
    """Also checks that it has the splits that training needs."""
    if "valid" not in text.prefixes or "train" not in text.prefixes:
        raise InputError("Training needs --train and --valid, or a prepared folder as --data.")
    further = sorted(split for split in text.prefixes if is_training(split) and split != "train")
    if set(further) != {f"train{n}" for n in range(1, len(further) + 1)}:
        raise InputError(
            f"fairseq reads train1, train2 and so on with no gap, not {', '.join(further)}."
        )
    pairs = 0
    characters: set[str] = set()
    for path in find_files(text, "train").values():
        for pairs, line in enumerate(read_lines(path), 1):  # noqa: B007 (it counts them)
            characters.update(line)
    return replace(
        text,
        vocabulary=text.vocabulary or recipe.subwords(pairs, len(characters)),
        case_marks=not (text.tokenize or text.tokenized),
        split_digits=True,
    )


def check_images_are_listed(data: Path) -> None:
    """A second stage would find this out only after the first."""
    splits = record.splits if (record := FolderRecord.read(data)) else {}
    for split, count in splits.items():
        if is_training(split) or split == "valid":
            ImageSource(data=data).of_splits({split: count})


def training_pairs(
    data: Path, split: str, source: str, target: str
) -> tuple[list[str], list[str], list[str]]:
    sources, targets = (list(read_lines(data / f"{split}.{lang}")) for lang in (source, target))
    listed = image_list_path(data, split)
    return sources, targets, list(read_lines(listed)) if listed.exists() else [""] * len(sources)


def pairs_with_stored_images(data: Path, split: str, source: str, target: str) -> list[Pair]:
    """All of a split's pairs. One whose image has no features names none."""
    sources, targets, names = training_pairs(data, split, source, target)
    if any(names):
        present = ImageSource(data=data).of_splits({split: len(sources)}).present
        names = [name if here else "" for name, here in zip(names, present, strict=True)]
    return list(zip(sources, targets, names, strict=True))


def add_training_pairs(
    data: Path, source: str, target: str, pairs: Iterable[Pair], invented: bool = False
) -> None:
    """As the next of train1, train2 and so on, which fairseq joins to train."""
    record = FolderRecord.read(data)
    if not (columns := list(zip(*pairs, strict=True))) or record is None:
        return
    split = f"train{sum(map(is_training, record.splits))}"
    with scratch_folder(data.parent) as scratch:
        for ending, lines in zip((source, target, "images"), columns, strict=True):
            write_lines(scratch / f"{split}.{ending}", lines)
        text = TextInputs(
            source, target, {split: scratch / split}, record.tokenized, accept_corpus=True
        )
        has_images = image_list_path(data, "train").exists()
        lists = {split: scratch / f"{split}.images"} if has_images else {}
        prepare_silently(text, ImageInputs(lists), data)
    if invented and (record := FolderRecord.read(data)):
        replace(record, invented=[*record.invented, split]).write(data)


def prepare_silently(text: TextInputs, images: ImageInputs, data: Path) -> None:
    """For pairs that the user never wrote, on which `prepare`'s remarks would only mislead."""
    logging.disable(logging.WARNING)
    try:
        prepare(text, images, data)
    finally:
        logging.disable(logging.NOTSET)


def _extracted(lists: Mapping[str, Path], extraction: Extraction, work: Path) -> Path:
    """A store of the listed photographs. A sentence whose photograph is missing has no image."""
    from fairseq_mmvnmt.images.extraction import extract_store

    store, (photos, patches, skip) = work / PHOTOGRAPHS, extraction
    found: dict[str, Path] = {}
    for listed in lists.values():
        names = [line.strip() for line in read_lines(listed)]
        paths = zip(names, photos.photographs(names, listed), strict=True)
        here = {without_id(name): path for name, path in paths if path and path.is_file()}
        if any(names) and not here:
            raise InputError(
                f"None of the photographs in {listed} is in {photos.root or listed.parent}."
            )
        found |= here
    if not store.exists():
        model = photos.extractor or recipe.EXTRACTOR
        grid = FULL_GRID if patches else None
        extract_store(
            found,
            model,
            photos.extractor_weights,
            photos.device,
            store,
            skip_unreadable=skip,
            grid=grid,
        )
    return store
