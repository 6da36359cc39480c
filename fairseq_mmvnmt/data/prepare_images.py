"""The image half of `mmvnmt prepare`: lists and feature files into `images.h5`."""

import itertools
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import link_or_copy
from fairseq_mmvnmt.images.extractor_names import full_name
from fairseq_mmvnmt.images.splits import image_list_path
from fairseq_mmvnmt.images.store import (
    STORE_NAME,
    ImageStore,
    merged_rows,
    rows_by_name,
    write_store,
)
from fairseq_mmvnmt.images.tables import (
    NO_IMAGE,
    NamedRows,
    NpyTable,
    Rows,
    blocks,
    find_rows,
    first_rows,
    name_sentence_rows,
    read_image_list,
    spelt_as_in,
    without_id,
)
from fairseq_mmvnmt.text.lines import read_lines, write_lines

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageInputs:
    lists: Mapping[str, Path] = field(default_factory=dict)  # for each split
    split_features: Mapping[str, Path] = field(default_factory=dict)  # a row for each sentence
    features: Path | None = None  # an images.h5, a .npy with `names`, or a folder of SPLIT.npy
    names: Path | None = None
    extractor: str = ""


@dataclass(frozen=True)
class GatheredImages:
    """All that the new store is made of, before any sentence is dropped."""

    inputs: ImageInputs
    named: list[NamedRows]  # the folder's own store comes first
    per_sentence: list[NamedRows]
    names: dict[str, list[str]]  # for each new split with images, each sentence's
    old_splits: dict[str, Rows]
    extractor: str
    preprocessing: str
    own: ImageStore | None  # the folder's, if it has one already

    def write(self, work: Path, kept: Mapping[str, NDArray[np.bool_]]) -> None:
        """Write the store and the lists, for the sentences that `kept` marks in each split."""
        names = {s: list(itertools.compress(n, kept[s].tolist())) for s, n in self.names.items()}
        sources = list(self.named)
        wanted = {without_id(n) for some in names.values() if self.per_sentence for n in some}
        for source in self.per_sentence:
            sources.append(
                NamedRows(source.table, {n: row for n, row in source.rows.items() if n in wanted})
            )
        rows, splits = merged_rows(sources), dict(self.old_splits)
        for split, marks in kept.items():
            shown = ""
            if split in names:
                splits[split] = find_rows(names[split], rows, self.inputs.lists.get(split))
                write_lines(image_list_path(work, split), names[split])
                shown = f", {(splits[split] != NO_IMAGE).sum():,} with an image"
            elif names:
                shown = ", 0 with an image"
            logger.info(f"{split}: {marks.sum():,} sentences{shown}")
        if names and not rows:
            raise InputError("Only the dropped pairs have images. Leave out --features.")
        if not names:
            return
        if (store := self._only_store_with_patches()) is None:
            write_store(work / STORE_NAME, sources, splits, self.extractor, self.preprocessing)
        elif store is not self.own:
            for _ in blocks(store, np.arange(store.shape[0])):  # refuses NaN
                pass
            link_or_copy(store.path, work / STORE_NAME)

    def _only_store_with_patches(self) -> ImageStore | None:
        """Such a store may be huge, so it is taken as it is, and the lists find its rows."""
        first = self.named[0].table if self.named and not self.per_sentence else None
        if isinstance(first, ImageStore) and first.patches and first.extractor == self.extractor:
            return first if all(s.table.path.samefile(first.path) for s in self.named) else None
        return None


def gather_images(
    inputs: ImageInputs, counts: Mapping[str, int], existing: Path | None
) -> GatheredImages:
    """Read and check the lists and features of the splits in `counts` (name: sentences)."""
    if unknown := sorted({*inputs.lists, *inputs.split_features} - counts.keys()):
        raise InputError(f"There are images for {unknown[0]!r}, but no text for such a split.")
    names = {
        split: read_image_list(path, split, counts[split]) for split, path in inputs.lists.items()
    }
    sources: list[NamedRows] = []
    splits, own = {}, None
    if existing is not None and (existing / STORE_NAME).exists():
        own = ImageStore(existing / STORE_NAME)
        sources.append(NamedRows(own, own.rows))
        splits = {split: own.rows_of(split) for split in own.splits}

    per_sentence = dict(inputs.split_features)
    if inputs.names is not None and (inputs.features is None or inputs.features.suffix != ".npy"):
        raise InputError("--feature-names names the rows of --features FILE.npy, which is missing.")
    if inputs.features is not None and inputs.features.is_dir():
        per_sentence = {split: inputs.features / f"{split}.npy" for split in counts} | per_sentence
    elif inputs.features is not None:
        sources.append(_named_features(inputs.features, inputs.names))
        names = names | _names_in_store(
            sources[-1], {s: n for s, n in counts.items() if s not in names}
        )
        if not names:
            raise InputError(f"{inputs.features} needs image lists: pass --images SPLIT=LIST.")
    known = {name for source in sources for name in source.rows}
    names = {split: spelt_as_in(known, listed) for split, listed in names.items()}
    tables = []
    for split, path in per_sentence.items():
        source, names[split] = _sentence_features(path, split, counts[split], names.get(split))
        tables.append(source)

    if names and not any(source.rows for source in sources + tables):
        raise InputError("There are image lists but no features. Pass --features.")
    stores = [source.table for source in sources if isinstance(source.table, ImageStore)]
    extractors = sorted(
        {full_name(inputs.extractor), *(store.extractor for store in stores)} - {""}
    )
    if names and len(extractors) > 1:
        raise InputError(
            f"One folder cannot mix features from {' and '.join(map(repr, extractors))}."
        )
    preprocessing = max((store.preprocessing for store in stores), default="")
    extractor = max(extractors, default="")
    return GatheredImages(inputs, sources, tables, names, splits, extractor, preprocessing, own)


def _names_in_store(source: NamedRows, counts: Mapping[str, int]) -> dict[str, list[str]]:
    """The image lists that an imported store carries with it."""
    if not isinstance(store := source.table, ImageStore):
        return {}
    names = [*source.rows, ""]  # NO_IMAGE is the last
    return {
        split: [names[row] for row in store.rows_of(split, count)]
        for split, count in counts.items()
        if split in store.splits
    }


def _named_features(path: Path, names: Path | None) -> NamedRows:
    if path.suffix != ".npy":
        store = ImageStore(path)
        return NamedRows(store, store.rows)
    if names is None:
        raise InputError(
            f"Nothing says which images {path} holds. Name its rows with --feature-names FILE, "
            f"or pass --features SPLIT={path} if it has one row for each sentence of a split."
        )
    table = NpyTable(path)
    listed = [line.strip() for line in read_lines(names)]
    while listed and not listed[-1]:
        listed.pop()
    if len(listed) != table.shape[0]:
        raise InputError(
            f"{names} has {len(listed):,} names but {path} has {table.shape[0]:,} rows."
        )
    return NamedRows(table, rows_by_name(listed, names))


def _sentence_features(
    path: Path, split: str, count: int, listed: list[str] | None
) -> tuple[NamedRows, list[str]]:
    """A file with one row for each sentence, and the name of each sentence's image."""
    table = NpyTable(path)
    contents = name_sentence_rows(table, split, count)
    pairs = zip(contents, listed or contents, strict=True)
    names = [content and without_id(name) for content, name in pairs]
    return NamedRows(table, first_rows(table, names)), names
