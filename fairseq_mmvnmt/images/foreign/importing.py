"""Names the rows of foreign feature files, and streams them into a store."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.extractor_names import full_name
from fairseq_mmvnmt.images.foreign.pooling import (
    FileTable,
    ReducedTable,
    as_patches,
    find_layout,
    pooled,
)
from fairseq_mmvnmt.images.foreign.readers import choose_array, stored_arrays
from fairseq_mmvnmt.images.store import merged_rows, write_store
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    NamedRows,
    Rows,
    Table,
    first_rows,
    name_sentence_rows,
    without_id,
)
from fairseq_mmvnmt.text.lines import read_lines

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportRequest:
    files: Sequence[Path]
    lists: Sequence[Path] = ()  # one for each file, or several that follow each other in one file
    splits: Sequence[str] = ()  # one for each file, whose rows are then that split's sentences
    row_numbers: Mapping[str, Path] = field(default_factory=dict)  # for each split
    first_row: int | None = None
    key: str | None = None
    layout: str | None = None
    first_patch: bool = False
    extractor: str = ""
    grid: int | None = None  # keeps patches too, pooled to this side unless it is FULL_GRID


def import_features(request: ImportRequest, store: Path) -> None:
    _check(request)
    sources, row_names = [], []
    for number, path in enumerate(request.files):
        lists = request.lists if len(request.files) == 1 else request.lists[number : number + 1]
        names = [without_id(line.strip()) for file in lists for line in read_lines(file)]
        if lists and not any(names):
            raise InputError(f"{lists[0]} names no image.")
        if path.is_dir():
            files = _files_by_name(path, names)
            table = _table(
                partial(FileTable, path, list(files.values()), request.layout), path, request
            )
            sources.append(NamedRows(table, {name: row for row, name in enumerate(files)}))
            names = names or list(files)
        else:
            array = choose_array(path, stored_arrays(path), request.key)
            named = max((place for place, name in enumerate(names, 1) if name), default=0)
            if not request.layout and named < len(names) and named in array.shape:
                raise InputError(
                    f"{lists[-1]} ends with empty lines, and fits the shape {array.shape} of "
                    f"{path} without them. Delete them or, if they are rows, pass --layout."
                )
            layout = find_layout(path, array.shape, len(names) or None, request.layout)
            logger.info(f"{path}: {array.dtype} of shape {array.shape}, read as {layout}")
            table = _table(partial(ReducedTable, path, array, layout), path, request)
            if not names and request.splits:
                names = name_sentence_rows(table, request.splits[number], table.shape[0])
            names = names or [f"{path.name}:{row}" for row in range(table.shape[0])]
            sources.append(NamedRows(table, first_rows(table, names)))
        row_names.append(names)

    if not (rows := merged_rows(sources)):
        raise InputError(f"{request.files[0]} holds only zeros, which mean no image.")
    places = [np.array([rows.get(name, NO_IMAGE) for name in names]) for names in row_names]
    splits = dict(zip(request.splits, places, strict=False))
    for split, numbers in _read_row_numbers(request, len(places[0])).items():
        splits[split] = np.where(numbers == NO_IMAGE, NO_IMAGE, places[0][numbers])
    write_store(store, sources, splits, full_name(request.extractor))
    logger.info(f"{len(rows):,} images, {sources[0].table.shape[1]:,} wide")


def _table(reduced_by: Callable[..., Any], path: Path, request: ImportRequest) -> Table:
    table = reduced_by(partial(pooled, first=request.first_patch))
    if request.grid is not None:
        table.patches = reduced_by(partial(as_patches, side=request.grid, origin=path))
    return table


def _check(request: ImportRequest) -> None:
    files = len(request.files)
    if files > 1 and len(request.lists) not in (0, files):
        raise InputError(f"Pass --images once for each of the {files} files, in their order.")
    if request.splits and (len(set(request.splits)), len(request.splits)) != (files, files):
        raise InputError("Pass --split once for each file, each time with another name.")
    if request.row_numbers and (files > 1 or request.splits):
        raise InputError("--rows numbers the rows of one file, and does not go with --split.")
    for path in request.files:
        if path.is_dir() and not request.lists and (request.splits or request.row_numbers):
            raise InputError(f"The files in {path} have no order. Give them one with --images.")
        if not (path.is_dir() or request.lists or request.splits or request.row_numbers):
            raise InputError(
                f"Nothing says which images {path} holds. Pass --images LIST, with a name for "
                "each row, or --split NAME, if it has a row for each sentence of a split."
            )


def _files_by_name(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    """`a.jpg` may be in `a.jpg.npy` or `a.npy`."""
    stems = {
        file.relative_to(folder).as_posix().removesuffix(".npy"): file
        for file in sorted(folder.rglob("*.npy"))
        if not file.name.startswith(".")
    }
    if not stems:
        raise InputError(f"{folder} holds no .npy files.")
    files = {}
    for name in filter(None, names):
        if (file := stems.get(name) or stems.get(name.rpartition(".")[0])) is None:
            raise InputError(f"{folder} has no .npy file for {name!r}.")
        files[name] = file
    return files or stems


def _read_row_numbers(request: ImportRequest, rows: int) -> dict[str, Rows]:
    """Each sentence's row, from 0; an empty line is a sentence with no image."""
    found = {}
    for split, path in request.row_numbers.items():
        lines = [line.strip() for line in read_lines(path)]
        for number, line in enumerate(lines, 1):
            if line and not (line.isdecimal() and len(line) < 16):
                raise InputError(f"{path}:{number}: expected a row number, got {line[:40]!r}.")
        if not any(lines):
            raise InputError(f"{path} holds no row numbers.")
        found[split] = np.array([int(line) if line else NO_IMAGE for line in lines], np.int64)

    first = request.first_row
    if found and first is None:
        every = np.concatenate(list(found.values()))
        if 0 not in every and rows not in every:
            raise InputError(
                f"The row numbers could count from 0 or from 1, as neither 0 nor {rows:,} is among "
                "them. Pass --first-row 0 or --first-row 1; Revisit-MMT's count from 1."
            )
        first = int(0 not in every)
    for split, numbers in found.items():
        given = numbers != NO_IMAGE
        numbers[given] -= first
        if (outside := given & ((numbers < 0) | (numbers >= rows))).any():
            raise InputError(
                f"{request.row_numbers[split]}:{outside.argmax() + 1}: no such row. "
                f"{request.files[0]} has {rows:,}, counted from {first}."
            )
    return found
