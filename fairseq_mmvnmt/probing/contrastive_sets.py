"""Reads sentences that only a photograph decides, laid out as CoMMuTE or as DejaVu."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.spelling import folded
from fairseq_mmvnmt.text.nbest.not_text import read_sentences


class Column(NamedTuple):
    path: Path
    lines: list[str]


class Part(NamedTuple):
    """Each has a line for each line of the set's image list."""

    sources: Column
    correct: Column
    wrong: Column


@dataclass(frozen=True)
class ContrastiveSet:
    folder: Path
    image_list: Path
    parts: list[Part]  # DejaVu has one for each template

    @property
    def balanced(self) -> bool:
        """Whether each translation is the correct one as often as it is the wrong one."""
        rows = Counter(
            tuple(map(folded, row))
            for part in self.parts
            for row in zip(*(column.lines for column in part), strict=True)
        )
        return all(rows[source, b, a] == count for (source, a, b), count in rows.items())

    def photograph_folder(self, name: str) -> Path | None:
        """Where the photograph `name` is. CoMMuTE's languages share one folder."""
        beside = self.image_list.resolve().parent
        folders = beside / "images", beside.parent / "images", beside
        return next((folder for folder in folders if (folder / name).is_file()), None)


def read_contrastive_set(folder: Path, source: str, target: str) -> ContrastiveSet:
    """`source` and `target` are languages. `folder` may also be either project's checkout."""
    for inner in (folder, folder / f"{source}-{target}", folder / "dataset"):
        if (inner / "img.order").is_file():
            names = f"src.{source}", f"correct.{target}", f"incorrect.{target}"
            part = Part(*_columns([inner / name for name in names]))
            return ContrastiveSet(folder, inner / "img.order", [part])
        if (inner / "index.txt").is_file():
            templates = sorted((inner / "captions" / source).glob(f"template*.{source}"))
            if not templates:
                raise InputError(f"{inner}/captions/{source} holds no template1.{source}.")
            return ContrastiveSet(
                folder, inner / "index.txt", [_template(path, target) for path in templates]
            )
    raise InputError(
        f"{folder} is not a contrastive set for {source}-{target}. It needs src.{source}, "
        f"correct.{target}, incorrect.{target} and img.order, as CoMMuTE has, or index.txt and "
        "captions/, as DejaVu has."
    )


def _template(path: Path, target: str) -> Part:
    """A word's two senses are on neighbouring lines. Later references only reword the template."""
    sources, correct = _columns([path, path.parents[1] / target / f"{path.stem}-1.{target}"])
    for first in range(0, len(sources.lines), 2):
        pair = list(map(folded, sources.lines[first : first + 2]))
        if pair != [pair[0]] * 2:
            raise InputError(
                f"{path}:{first + 1}: DejaVu's layout has each sentence twice in a row, once for "
                "each sense, and the next line does not repeat this one."
            )
    wrong = [correct.lines[line ^ 1] for line in range(len(correct.lines))]
    return Part(sources, correct, Column(correct.path, wrong))


def _columns(paths: list[Path]) -> list[Column]:
    for path in paths:
        if not path.is_file():
            raise InputError(f"The set has no {path}, which the model's languages call for.")
    columns = [Column(path, list(read_sentences(path))) for path in paths]
    for path, lines in columns:
        while lines and not lines[-1].strip():
            lines.pop()
        if not lines:
            raise InputError(f"{path} is empty.")
        for number, line in enumerate(lines, 1):
            if not line.strip():
                raise InputError(f"{path}:{number}: a contrastive set cannot have an empty line.")
        if len(lines) != (count := len(columns[0].lines)):
            raise InputError(
                f"{paths[0]} has {count:,} sentences but {path} has {len(lines):,} lines."
            )
    return columns
