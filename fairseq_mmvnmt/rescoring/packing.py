"""Exports a model together with its rescoring weights and the models that those name."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_folder
from fairseq_mmvnmt.portable import exported
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.loading import load_bundle
from fairseq_mmvnmt.rescoring.feature import Feature
from fairseq_mmvnmt.rescoring.features.image_text import ImageText
from fairseq_mmvnmt.rescoring.features.mapped_cosine import MappedCosine
from fairseq_mmvnmt.rescoring.features.sentence_cosine import SentenceCosine
from fairseq_mmvnmt.rescoring.features.translation import ModelScore
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.rescoring.weights import Weights


def export_with_weights(
    bundle: Bundle, members: Sequence[HashedFile], weights_file: Path, path: Path, overwrite: bool
) -> None:
    """`members` are the files that `bundle` came from."""
    weights = Weights.load(weights_file).in_use()
    if [profile.format for profile in weights.lists if profile.size] != ["mmvnmt"]:
        raise InputError(
            f"{weights_file} was not tuned on one list from `mmvnmt translate --nbest N`, "
            "and an exported folder has no other. Tune on that."
        )
    if columns := [name for name in weights.weights if name.startswith("user.")]:
        raise InputError(
            f"{weights_file} needs {columns[0]}, a --column, which no folder can hold."
        )
    with new_folder(path, overwrite) as folder:
        exported.check_replaceable(path)
        exported.write_exported(bundle, folder, rescores=True)
        features = list(map(_Packer(folder, members).packed, weights.features))
        replace(weights, features=features).save(folder / exported.RESCORING, folder)


class _Packer:
    def __init__(self, folder: Path, members: Sequence[HashedFile]) -> None:
        self._folder = folder
        self._known = {_hashes(members): HashedFile.of(folder / exported.MANIFEST)}

    def packed(self, feature: Feature) -> Feature:
        """The same feature, from files within the folder."""
        if isinstance(feature, ModelScore):
            if isinstance(feature.models, Pretrained):
                return type(feature)(self._copied(feature.models, feature.name), feature.languages)
            return type(feature)([self._exported(feature.models, feature.name)])
        if isinstance(feature, ImageText):
            return ImageText(self._copied(feature.model, feature.name), feature.contrast)
        if isinstance(feature, SentenceCosine):
            return SentenceCosine(self._copied(feature.model, feature.name))
        if isinstance(feature, MappedCosine):
            forward = self._exported([feature.mapping.forward], "source_encoder")
            backward = self._exported([feature.mapping.backward], "target_encoder")
            path = self._folder / exported.MAPPING
            replace(feature.mapping, forward=forward, backward=backward).save(path, self._folder)
            return MappedCosine(HashedFile.of(path))
        return feature

    def _exported(self, members: Sequence[HashedFile], name: str) -> HashedFile:
        if (key := _hashes(members)) not in self._known:
            (place := self._folder / exported.SCORERS / name).mkdir(parents=True)
            exported.write_exported(load_bundle([m.path for m in members], members[0].data), place)
            self._known[key] = HashedFile.of(place / exported.MANIFEST)
        return self._known[key]

    def _copied(self, model: Pretrained, name: str) -> Pretrained:
        """One on the hub stays there."""
        if isinstance(model.location, str):
            return model
        place = self._folder / exported.SCORERS / name
        shutil.copytree(model.location, place, ignore=shutil.ignore_patterns(".*"))
        return replace(model, location=place)


def _hashes(members: Sequence[HashedFile]) -> tuple[str, ...]:
    return tuple(member.sha256 for member in members)
