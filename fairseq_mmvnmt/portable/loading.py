"""Whatever `--path` names, as models that are ready to run."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.data.folder_codecs import folder_codecs, folder_languages
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.checkpoints import Checkpoint, read_checkpoint
from fairseq_mmvnmt.portable.exported import FILE_PATTERNS, MANIFEST, manifest_of, read_exported
from fairseq_mmvnmt.portable.model import Model
from fairseq_mmvnmt.portable.warm_start import SavedModel

Location = str | os.PathLike[str]

_ON_THE_HUB = re.compile(r"hf:/+(.*)")  # a Path would have dropped one slash


def load_bundle(locations: Sequence[Location], data: Path | None) -> Bundle:
    """Exported folders and checkpoints, as one ensemble. A checkpoint needs its `data` folder."""
    return joined([read_member(location, data) for location in locations], locations)


def read_member(location: Location, data: Path | None) -> Bundle | Checkpoint:
    """A stock model stays a checkpoint, as only fairseq can build it."""
    if (path := local_path(location)).is_dir():
        return read_exported(path)
    if (checkpoint := read_checkpoint(path)).description is None:
        return checkpoint
    return bundle_of(checkpoint, data)


def joined(members: Sequence[Bundle | Checkpoint], locations: Sequence[Location]) -> Bundle:
    if not members:
        raise InputError("No model is named.")
    bundles = []
    for member in members:
        if isinstance(member, Checkpoint):
            raise needs_own_model(member.path)
        bundles.append(member)
    check_same_text(bundles, locations)
    return replace(bundles[0], models=[model for bundle in bundles for model in bundle.models])


def check_same_text(members: Sequence[Any], names: Sequence[object]) -> None:
    """Whether they can share an ensemble. Each has a `source` and a `target` codec."""
    sides = [(member.source, member.target) for member in members]
    languages = ["-".join(codec.language for codec in pair) for pair in sides]
    splitting = [[(c.vocabulary.hash, c.multi30k_form, c.casing) for c in pair] for pair in sides]
    for name, direction, way in zip(names, languages, splitting, strict=True):
        if direction != languages[0]:
            raise InputError(f"{name} translates {direction}, not {languages[0]}.")
        if way != splitting[0]:
            raise InputError(
                f"{name} and {names[0]} split text differently, so they cannot share an ensemble."
            )


def saved_languages(location: Location, data: Path | None) -> tuple[str, str]:
    """The source and the target, without building the model."""
    if (path := local_path(location)).is_dir():
        with manifest_of(path) as manifest:
            return manifest["source"]["language"], manifest["target"]["language"]
    return read_checkpoint(path).languages or folder_languages(require_data(path, data))


def bundle_of(checkpoint: Checkpoint, data: Path | None) -> Bundle:
    saved = own_model(checkpoint)
    bundle = Bundle([], *checkpoint_codecs(checkpoint, data))
    vocabularies = bundle.source.vocabulary, bundle.target.vocabulary
    saved.description.check_reads(bundle.languages, *vocabularies, data)
    model = Model.with_weights(saved.description, *vocabularies, saved.weights, checkpoint.path)
    return replace(bundle, models=[model])


def checkpoint_codecs(checkpoint: Checkpoint, data: Path | None) -> tuple[Codec, Codec]:
    data = require_data(checkpoint.path, data)
    return folder_codecs(data, *(checkpoint.languages or folder_languages(data)))


def require_data(checkpoint: Path, data: Path | None) -> Path:
    if data is None:
        raise InputError(
            f"{checkpoint} is a checkpoint, so it needs --data, the folder that it was trained "
            "on. Of this plugin's models, `mmvnmt export` makes a folder that does not."
        )
    return data


def own_model(checkpoint: Checkpoint) -> SavedModel:
    if checkpoint.description is None:
        raise needs_own_model(checkpoint.path)
    return SavedModel(checkpoint.path, checkpoint.description, checkpoint.weights)


def needs_own_model(stock: Path) -> InputError:
    return InputError(
        f"{stock} is a stock fairseq model, which can translate, score, embed and rescore text.\n"
        "Images, z, source masks, attention, export, probe, serve and warm starts need one of "
        "this plugin's models, such as an mmvnmt."
    )


def read_one_model(location: Location) -> SavedModel:
    """For training to start from."""
    if not (path := local_path(location)).is_dir():
        return own_model(read_checkpoint(path))
    model, *others = read_exported(path).models
    if others:
        raise InputError(f"{location} is an ensemble, and training starts from one model.")
    return SavedModel(location, model.description, model.network.state_dict())


def local_path(location: Location) -> Path:
    """A checkpoint, or an exported folder, which is fetched if it is on the hub."""
    if on_the_hub := _ON_THE_HUB.fullmatch(os.fspath(location)):
        return _fetched(on_the_hub[1])
    path = Path(location)
    if not path.exists():
        raise InputError(f"There is no checkpoint or exported model at {path}.")
    return path.parent if path.name == MANIFEST else path


def _fetched(name: str) -> Path:
    import huggingface_hub

    repository, _, revision = name.partition("@")
    try:
        folder = huggingface_hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=FILE_PATTERNS
        )
    except Exception as error:  # the hub's client raises the errors of several HTTP libraries
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"hf://{name} cannot be fetched: {reason}") from None
    return Path(folder)
