"""The linear map from source sentence vectors to target ones, and its file."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.errors import InputError, check_version

VERSION = 1
_RIDGE = 1e-6  # of the inputs' mean energy; it only settles directions that no pair spans


@dataclass(frozen=True)
class EncoderFiles:
    """A checkpoint, its data folder, and the checkpoint's hash when the map was fitted."""

    checkpoint: Path
    data: Path
    sha256: str

    @staticmethod
    def of(checkpoint: Path, data: Path) -> "EncoderFiles":
        return EncoderFiles(checkpoint, data, hashlib.sha256(checkpoint.read_bytes()).hexdigest())


@dataclass(frozen=True)
class Mapping:
    weight: Tensor  # (target width, source width)
    bias: Tensor  # (target width,)
    forward: EncoderFiles
    backward: EncoderFiles

    def __call__(self, source_vectors: Tensor) -> Tensor:
        return F.linear(source_vectors, self.weight, self.bias)

    def save(self, path: Path, home: Path) -> None:
        """Paths are stored relative to `home`, the file's folder, so that all can move together."""
        header = {"version": VERSION, "kind": "linear"} | {
            side: {
                "checkpoint": os.path.relpath(files.checkpoint.resolve(), home.resolve()),
                "data": os.path.relpath(files.data.resolve(), home.resolve()),
                "sha256": files.sha256,
            }
            for side, files in (("forward", self.forward), ("backward", self.backward))
        }
        with path.open("wb") as file:
            np.savez(file, header=json.dumps(header), weight=self.weight, bias=self.bias)

    @staticmethod
    def load(path: Path) -> "Mapping":
        """Also checks that both checkpoints are still the ones that the map was fitted to."""
        home = path.resolve().parent
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].item())
                check_version(header["version"], VERSION, path)
                weight, bias = torch.from_numpy(arrays["weight"]), torch.from_numpy(arrays["bias"])
                encoders = [
                    EncoderFiles(home / side["checkpoint"], home / side["data"], side["sha256"])
                    for side in (header["forward"], header["backward"])
                ]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, zipfile.BadZipFile):
            raise InputError(f"{path} is not a mapping made by `mmvnmt rescore map`.") from None
        for files in encoders:
            if EncoderFiles.of(files.checkpoint, files.data) != files:
                raise InputError(
                    f"{files.checkpoint} has changed since {path} was fitted. Fit it again."
                )
        return Mapping(weight, bias, *encoders)


def least_squares(pairs: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """The W and b that minimise Σ |W x + b - y|², from batches (x, y) that are seen once."""
    gram = cross = torch.zeros((), dtype=torch.float64)
    for x, y in pairs:
        inputs = F.pad(x, (0, 1), value=1).double()
        gram, cross = gram + inputs.t() @ inputs, cross + inputs.t() @ y.double()
    ridge = _RIDGE * gram.diagonal()[:-1].mean() * torch.eye(len(gram))
    solution = torch.linalg.solve(gram + ridge, cross).float()
    return solution[:-1].t().contiguous(), solution[-1]
