"""A map that brings source and target sentence vectors into one space, and its file."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile

VERSION = 1

Array = NDArray[np.float32]
Layers = list[tuple[Array, Array]]  # weights (out, in) and biases, with a ReLU between layers


@dataclass(frozen=True)
class Mapping:
    kind: str
    pooling: str
    forward: HashedFile  # its encoder reads the source
    backward: HashedFile  # and this one's the candidates
    source_layers: Layers
    target_layers: Layers  # none in the paper's maps, which go into the target's own space

    def save(self, path: Path, home: Path) -> None:
        header = {
            "version": VERSION,
            "kind": self.kind,
            "pooling": self.pooling,
            "forward": self.forward.stored(home),
            "backward": self.backward.stored(home),
            "layers": {"source": len(self.source_layers), "target": len(self.target_layers)},
        }
        arrays = {
            f"{side}.{number}.{part}": array
            for side, layers in (("source", self.source_layers), ("target", self.target_layers))
            for number, layer in enumerate(layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }
        with path.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)  # type: ignore[arg-type]

    @staticmethod
    def load(path: Path) -> "Mapping":
        """Also checks that both checkpoints are still the ones that the map was fitted to."""
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].item())
                check_version(header["version"], VERSION, path)
                forward, backward = (
                    HashedFile.checked(header[side], path) for side in ("forward", "backward")
                )
                source, target = (
                    [
                        (arrays[f"{side}.{number}.weight"], arrays[f"{side}.{number}.bias"])
                        for number in range(header["layers"][side])
                    ]
                    for side in ("source", "target")
                )
                return Mapping(header["kind"], header["pooling"], forward, backward, source, target)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
            raise InputError(f"{path} is not a mapping made by `mmvnmt rescore map`.") from None
