"""The weights file: all that `rescore apply` needs beside the lists, the source and the images."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.rescoring.catalogue import find_feature
from fairseq_mmvnmt.rescoring.feature import Feature
from fairseq_mmvnmt.rescoring.list_profiles import ListProfile
from fairseq_mmvnmt.text.form.description import TextForm

VERSION = 3


@dataclass(frozen=True)
class Weights:
    weights: dict[str, float]  # for each column
    features: Sequence[Feature]
    top: Sequence[int | None]  # for each list
    optional: Sequence[str] = ()  # sparse columns, which count as 0 where a list leaves them out
    unescape: bool = False
    per_sentence: Sequence[int | None] = ()  # for each list; version 1 has neither of these
    lists: Sequence[ListProfile] = ()

    @staticmethod
    def alone(features: Sequence[Feature], top: Sequence[int | None]) -> "Weights":
        """With which one feature chooses. The earlier candidate wins a tie."""
        if len(features) != 1:
            raise InputError(
                f"Without weights, one feature chooses, not {len(features)}. "
                "`mmvnmt rescore tune` weighs several."
            )
        return Weights({features[0].name: 1}, features, top)

    def in_use(self) -> "Weights":
        """Without the columns whose weight is 0, and the features that have no other."""
        return replace(self, weights={n: w for n, w in self.weights.items() if w})._trimmed()

    def _trimmed(self) -> "Weights":
        named = {name.partition(".")[0] for name in self.weights}
        return replace(self, features=[one for one in self.features if one.name in named])

    @property
    def reads_lists(self) -> bool:
        """Whether it needs more of the lists than their texts."""
        return bool(self.lists or self.weights.keys() - {one.name for one in self.features})

    @property
    def spelling(self) -> TextForm:
        """The escapes and accents that the lists had, or were given, in tuning."""
        forms = [profile.form for profile in self.lists]
        first = next((form for form in forms if form.escaped is not None), TextForm())
        return replace(first, composed=any(form.composed for form in forms) or None)

    def save(self, path: Path, home: Path) -> None:
        """A feature that has no weight is left out, so that its model is not needed again."""
        fields = {
            "version": VERSION,
            "top": self.top,
            "unescape": self.unescape,
            "per_sentence": self.per_sentence,
            "lists": list(map(asdict, self.lists)),
            "features": {one.name: one.stored(home) for one in self._trimmed().features},
            "optional": self.optional,
            "weights": self.weights,
        }
        path.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Weights":
        try:
            fields = json.loads(path.read_bytes())
            check_version(fields["version"], VERSION, path)
            fields = _migrated(fields)
            weights = {name: float(weight) for name, weight in fields["weights"].items()}
            top, per_sentence = (
                [None if count is None else int(count) for count in fields[option]]
                for option in ("top", "per_sentence")
            )
            lists = list(map(ListProfile.from_json, fields["lists"]))
            if {len(per_sentence), len(lists)} - {0, len(top)}:
                raise ValueError("its fields describe different numbers of lists")
            if not all(map(math.isfinite, weights.values())) or any(
                n is not None and n < 1 for n in top + per_sentence
            ):
                raise ValueError("a number is out of range")
            features = [
                find_feature(name, path).restored(stored, path)
                for name, stored in fields["features"].items()
            ]
            optional, unescape = list(fields["optional"]), fields["unescape"]
            return Weights(weights, features, top, optional, unescape, per_sentence, lists)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a weights file from `mmvnmt rescore tune`: {error!r}."
            ) from None


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["version"] < 2:
        fields |= {"per_sentence": [], "lists": []}
    if fields["version"] < 3:  # which had three fixed places for features
        features = {s: {"members": fields[s]} for s in ("forward", "backward") if fields[s]}
        if fields["mapping"]:
            features["cosine"] = {"mapping": fields["mapping"]}
        fields["features"] = features
    return fields
