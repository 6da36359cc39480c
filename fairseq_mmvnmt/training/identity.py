"""What tells one training from another: its options, and the contents of the files it reads."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.data.prepare_images import ImageInputs
from fairseq_mmvnmt.data.prepare_text import TextInputs, find_files
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.hashes import Hashes, digest
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.training.corpus import Extraction

_TRAINED_ON = "train*", "valid*", "dict.*", "images.h5"  # a new test split changes no training


class Identity:
    def __init__(self, replaced: list[Path]) -> None:
        """No input may lie in the folders that this training replaces."""
        self._replaced, self._hashes = [path.resolve() for path in replaced], Hashes()

    def of_photographs(self, images: ImageInputs, extraction: Extraction) -> str:
        """Of the features that would be extracted."""
        if images.features or images.split_features:
            return ""
        photos = extraction.photos
        sizes = list(_photograph_sizes(images, photos))
        network = photos.extractor, photos.extractor_weights, extraction.patches
        return self.of(images.lists, sizes, network)

    def of_corpus(self, text: TextInputs, images: ImageInputs) -> str:
        files = {split: find_files(text, split) for split in text.prefixes}
        settings = {entry.name: getattr(text, entry.name) for entry in fields(text)}
        return self.of(settings | {"prefixes": files}, images)

    def of_folder(self, data: Path) -> str:
        self._check_place(data)
        return self.of({path.name: path for name in _TRAINED_ON for path in data.glob(name)})

    def of(self, *parts: Any) -> str:
        return digest(self._plain(parts))

    def _plain(self, value: Any) -> Any:
        """With each path's contents in place of its name."""
        if isinstance(value, Path):
            self._check_place(value)
            return self._hashes.of(value) if value.exists() else str(value)
        if is_dataclass(value):
            value = vars(value)
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        return list(map(self._plain, value)) if isinstance(value, list | tuple) else value

    def _check_place(self, path: Path) -> None:
        if any(map(path.resolve().is_relative_to, self._replaced)):
            raise InputError(
                f"This training would replace {path}, which it reads. Choose another -o."
            )


def _photograph_sizes(images: ImageInputs, photos: ImageSource) -> Iterator[int]:
    """Reading them all would take minutes."""
    for listed in images.lists.values():
        for path in photos.photographs([line.strip() for line in read_lines(listed)], listed):
            yield path.stat().st_size if path and path.is_file() else 0
