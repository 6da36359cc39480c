"""The weights file: all that `rescore apply` needs beside the lists and the source."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile

VERSION = 1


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

    def save(self, path: Path, home: Path) -> None:
        models = self.models
        fields = {
            "version": VERSION,
            "top": self.top,
            "unescape": self.unescape,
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
            top = [None if count is None else int(count) for count in fields["top"]]
            if not all(map(math.isfinite, weights.values())) or any(
                n is not None and n < 1 for n in top
            ):
                raise ValueError("a number is out of range")
            forward, backward = (
                [HashedFile.checked(member, path) for member in fields[side]]
                for side in ("forward", "backward")
            )
            mapping = fields["mapping"] and HashedFile.checked(fields["mapping"], path)
            models = Models(forward, backward, mapping)
            return Weights(weights, list(fields["optional"]), models, top, fields["unescape"])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a weights file from `mmvnmt rescore tune`: {error!r}."
            ) from None
