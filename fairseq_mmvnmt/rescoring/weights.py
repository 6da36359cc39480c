"""The weights file: all that `rescore apply` needs beside the lists and the source."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.list_profiles import ListProfile
from fairseq_mmvnmt.text.form.description import TextForm

VERSION = 2


@dataclass(frozen=True)
class Models:
    forward: Sequence[HashedFile] = ()  # an ensemble, if several
    backward: Sequence[HashedFile] = ()
    mapping: HashedFile | None = None

    def used_by(self, features: Iterable[str]) -> "Models":
        kinds = {name.partition(".")[0] for name in features}
        return Models(
            self.forward if "forward" in kinds else (),
            self.backward if "backward" in kinds else (),
            self.mapping if "cosine" in kinds else None,
        )


@dataclass(frozen=True)
class Weights:
    weights: dict[str, float]  # for each feature
    optional: Sequence[str]  # sparse features, which count as 0 where a list leaves them out
    models: Models
    top: Sequence[int | None]  # for each list
    unescape: bool
    per_sentence: Sequence[int | None] = ()  # for each list; version 1 has neither of these
    lists: Sequence[ListProfile] = ()

    @property
    def spelling(self) -> TextForm:
        """The escapes and accents that the lists had, or were given, in tuning."""
        forms = [profile.form for profile in self.lists]
        first = next((form for form in forms if form.escaped is not None), TextForm())
        return replace(first, composed=any(form.composed for form in forms) or None)

    def save(self, path: Path, home: Path) -> None:
        models = self.models
        fields = {
            "version": VERSION,
            "top": self.top,
            "unescape": self.unescape,
            "per_sentence": self.per_sentence,
            "lists": list(map(asdict, self.lists)),
            "forward": [member.stored(home) for member in models.forward],
            "backward": [member.stored(home) for member in models.backward],
            "mapping": models.mapping and models.mapping.stored(home),
            "optional": self.optional,
            "weights": self.weights,
        }
        path.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Weights":
        try:
            fields = json.loads(path.read_bytes())
            check_version(fields["version"], VERSION, path)
            weights = {name: float(weight) for name, weight in fields["weights"].items()}
            if fields["version"] == 1:
                fields |= {"per_sentence": [], "lists": []}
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
            forward, backward = (
                [HashedFile.checked(member, path) for member in fields[side]]
                for side in ("forward", "backward")
            )
            mapping = fields["mapping"] and HashedFile.checked(fields["mapping"], path)
            models = Models(forward, backward, mapping)
            optional, unescape = list(fields["optional"]), fields["unescape"]
            return Weights(weights, optional, models, top, unescape, per_sentence, lists)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a weights file from `mmvnmt rescore tune`: {error!r}."
            ) from None
