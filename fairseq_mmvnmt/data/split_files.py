"""The text and the binary files of the splits in a folder of `mmvnmt prepare`'s."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.data.binarize import binarize, keep_sentences, read_side
from fairseq_mmvnmt.data.corpus import Corpus, Marks
from fairseq_mmvnmt.data.folder import FolderRecord
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.casing import Casing
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from fairseq_mmvnmt.text.subwords import Subwords


def marked_lines(
    folder: Path, split: str, language: str, casings: Mapping[str, Casing]
) -> Iterator[str]:
    """A split's text as it is split into subwords."""
    lines = read_lines(folder / f"{split}.{language}")
    return map(casings[language].mark, lines) if casings else lines


@dataclass(frozen=True)
class SplitFiles:
    folder: Path
    record: FolderRecord
    languages: tuple[str, str]  # in the command's order, which may be the record's reverse
    subwords: Subwords
    casings: Mapping[str, Casing]  # by language; empty with no case marks
    max_tokens: int

    def add(self, split: str, origins: Mapping[str, Path]) -> Corpus:
        """Binarize the text that is here. `origins` has the user's file for each language."""
        for language in origins:
            lines = marked_lines(self.folder, split, language, self.casings)
            binarize(lines, self.subwords, self._prefix(split, language))
        return self._corpus(split, origins)

    def read(self, split: str) -> Corpus:
        names = {
            language: self.folder / f"{split}.{language}"
            for language in self.languages
            if Path(f"{self._prefix(split, language)}.idx").exists()
        }
        if not names:
            raise InputError(f"The files of {split} are missing from {self.folder}.")
        return self._corpus(split, names)

    def keep(self, split: str, kept: Marks) -> None:
        """Drop the pairs that `kept` does not mark."""
        for language in self.languages:
            keep_sentences(self._prefix(split, language), kept)
            plain = self.folder / f"{split}.{language}"
            with new_file(plain, overwrite=True) as partial:
                write_lines(partial, itertools.compress(read_lines(plain), kept.tolist()))

    def _prefix(self, split: str, language: str) -> Path:
        return self.folder / f"{split}.{self.record.source}-{self.record.target}.{language}"

    def _corpus(self, split: str, names: Mapping[str, Path]) -> Corpus:
        source, *target = (
            read_side(self._prefix(split, language), self.subwords.pieces, name)
            for language, name in names.items()
        )
        return Corpus(split, source, target[0] if target else None, self.max_tokens)
