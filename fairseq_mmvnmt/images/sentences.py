"""Which image belongs to each of some sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import IMAGE_MODES, ImageNeeds
from fairseq_mmvnmt.images.patches import required_patches
from fairseq_mmvnmt.images.tables import NO_IMAGE, Rows, Table, Vectors, precision_of, read_finite


@dataclass(frozen=True)
class SentenceImages:
    tables: Sequence[Table]  # their rows are numbered on from one to the next
    rows: Rows  # (sentences,) equal for sentences that share an image; NO_IMAGE for none
    numbers: Rows  # (sentences,) each one's place in the whole input, which seeds its noise

    @staticmethod
    def of(tables: Sequence[Table], rows: ArrayLike) -> "SentenceImages":
        rows = np.asarray(rows, np.int64)
        return SentenceImages(tables, rows, np.arange(len(rows)))

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.rows != NO_IMAGE

    def select(self, sentences: Sequence[int] | Rows) -> "SentenceImages":
        chosen = np.asarray(sentences, np.int64)
        return replace(self, rows=self.rows[chosen], numbers=self.numbers[chosen])

    def read(self, *shape: int) -> Vectors:
        """(sentences, width) or (sentences, patches, width), with zeros where there is no image."""
        distinct, places = np.unique(self.rows, return_inverse=True)
        vectors = np.zeros((len(distinct), *shape), precision_of(shape))
        first = 0
        for table in self.tables:
            here = (distinct >= first) & (distinct < first + table.shape[0])
            if here.any():
                part = table if len(shape) == 1 else required_patches(table)
                vectors[here] = read_finite(part, distinct[here] - first)
            first += table.shape[0]
        return vectors[places]

    def shuffled(self, seed: int) -> "SentenceImages":
        """Each sentence that has an image gets that of another of these sentences."""
        images, which = np.unique(self.rows[self.present], return_inverse=True)
        if len(images) == 1:
            raise InputError("--image-mode shuffled needs two images or more, and there is one.")
        cycle = np.random.default_rng(seed).permutation(len(images))
        successor = np.empty_like(images)
        successor[cycle] = images[np.roll(cycle, 1)]
        rows = self.rows.copy()
        rows[self.present] = successor[which]
        return replace(self, rows=rows)

    def served_to(
        self, needs: Sequence[ImageNeeds], seed: int, blank: Sequence[int] = ()
    ) -> "ServedImages | None":
        """The only way to a model, so that no command can leave a check out.

        The sentences numbered in `blank` are empty, and need no image.
        """
        if not needs:
            return None
        for one in needs:
            for table in self.tables:
                one.check_features(table)
            one.check_absences(np.delete(self.rows, list(blank)))
        shapes = {m: {one.kind.shape for one in needs if one.mode == m} for m in IMAGE_MODES}
        by_mode = {one.mode: self for one in needs}
        if "shuffled" in by_mode:
            by_mode["shuffled"] = self.shuffled(seed)
        return ServedImages(by_mode, shapes)


def batch_key(mode: str, shape: tuple[int, ...]) -> str:
    """An ensemble's members may want both the vectors and the patches of one mode."""
    return mode if len(shape) == 1 else f"{mode}_patches"


@dataclass(frozen=True)
class ServedImages:
    """Images that have passed the checks of some models, in each mode that those ask for."""

    by_mode: dict[str, SentenceImages]
    shapes: dict[str, set[tuple[int, ...]]]  # for each mode, those of one image's features

    @property
    def have_patches(self) -> bool:
        return any(len(shape) > 1 for shapes in self.shapes.values() for shape in shapes)

    def select(self, sentences: Sequence[int] | Rows) -> "ServedImages":
        chosen = {mode: images.select(sentences) for mode, images in self.by_mode.items()}
        return replace(self, by_mode=chosen)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """A row for each sentence in each of these, which make an `ImageBatch`."""
        some = next(iter(self.by_mode.values()))
        identity = some.numbers if "noise" in self.by_mode else some.rows
        features = {
            batch_key(mode, shape): images.read(*shape)
            for mode, images in self.by_mode.items()
            if mode != "noise"  # drawn in the model, which knows the update
            for shape in self.shapes[mode]
        }
        return {"present": some.present, "ids": some.numbers, "identity": identity, **features}
