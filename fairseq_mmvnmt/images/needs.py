"""What a model asks of the images that it is given."""

from dataclasses import dataclass

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.patches import required_patches
from fairseq_mmvnmt.images.tables import NO_IMAGE, Rows, Table

IMAGE_MODES = ["real", "shuffled", "noise", "none"]


@dataclass(frozen=True)
class FeatureKind:
    width: int
    extractor: str | None  # None if nothing recorded it
    patches: int = 0  # of each image; 0 for one pooled vector

    def __str__(self) -> str:
        what = f"{self.patches:,} patches" if self.patches else "features"
        return f"{what} {self.width:,} wide" + (
            f" from {self.extractor!r}" if self.extractor else ""
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one image's features."""
        return (self.patches, self.width) if self.patches else (self.width,)

    def fits(self, other: "FeatureKind") -> bool:
        return self.shape == other.shape and len({self.extractor, other.extractor} - {None}) < 2

    @staticmethod
    def of(table: Table, in_patches: bool = False) -> "FeatureKind":
        extractor = getattr(table, "extractor", None) or None
        if not in_patches:
            return FeatureKind(table.shape[1], extractor)
        _, patches, width = required_patches(table).shape
        return FeatureKind(width, extractor, patches)


@dataclass(frozen=True)
class ImageNeeds:
    """A model that reads no image has None in place of this."""

    kind: FeatureKind
    mode: str  # real, shuffled or noise
    may_be_absent: bool  # False if training never met a sentence with no image

    def check_features(self, table: Table) -> None:
        if not (given := FeatureKind.of(table, self.kind.patches > 0)).fits(self.kind):
            raise InputError(f"{table.path} has {given}, but the model takes {self.kind}.")

    def check_absences(self, rows: Rows) -> None:
        if not self.may_be_absent and (missing := (rows == NO_IMAGE).sum()):
            raise InputError(
                f"{missing:,} of {len(rows):,} sentences have no image, and every sentence that "
                "this model was trained on had one. Give them images, or pass --image-mode none "
                "to translate blind."
            )
