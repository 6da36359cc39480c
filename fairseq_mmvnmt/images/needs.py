"""What a model asks of the images that it is given."""

from dataclasses import dataclass

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.tables import NO_IMAGE, Rows, Table

IMAGE_MODES = ["real", "shuffled", "noise", "none"]


@dataclass(frozen=True)
class FeatureKind:
    width: int
    extractor: str | None  # None if nothing recorded it

    def __str__(self) -> str:
        return f"features {self.width:,} wide" + (
            f" from {self.extractor!r}" if self.extractor else ""
        )

    def fits(self, other: "FeatureKind") -> bool:
        return self.width == other.width and len({self.extractor, other.extractor} - {None}) < 2

    @staticmethod
    def of(table: Table) -> "FeatureKind":
        return FeatureKind(table.shape[1], getattr(table, "extractor", None) or None)


@dataclass(frozen=True)
class ImageNeeds:
    """A model that reads no image has None in place of this."""

    kind: FeatureKind
    mode: str  # real, shuffled or noise
    may_be_absent: bool  # False if training never met a sentence with no image

    def check_features(self, table: Table) -> None:
        if not (given := FeatureKind.of(table)).fits(self.kind):
            raise InputError(f"{table.path} has {given}, but the model takes {self.kind}.")

    def check_absences(self, rows: Rows) -> None:
        if not self.may_be_absent and (missing := (rows == NO_IMAGE).sum()):
            raise InputError(
                f"{missing:,} of {len(rows):,} sentences have no image, and every sentence that "
                "this model was trained on had one. Give them images, or pass --image-mode none "
                "to translate blind."
            )
