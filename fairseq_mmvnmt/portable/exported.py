"""The folder that `mmvnmt export` writes, which is all that translating needs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.data.folder import (
    BPE_CODES,
    CASING,
    SUBWORDS,
    read_casings,
    read_subwords,
    write_casings,
)
from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.files import new_folder, sha256
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.portable.model import Model
from fairseq_mmvnmt.text.form.description import TextForm
from fairseq_mmvnmt.text.form.style import TextStyle
from fairseq_mmvnmt.text.vocabulary import Vocabulary

VERSION = 1
MANIFEST = "model.json"
_VOCABULARIES = "vocabularies.json"
_WEIGHTS = "weights-{}.safetensors"
RESCORING, MAPPING, SCORERS = "rescoring.json", "rescoring.npz", "scorers"
FILE_PATTERNS = [MANIFEST, _VOCABULARIES, SUBWORDS, BPE_CODES, CASING, _WEIGHTS.format("*")]
FILE_PATTERNS += [RESCORING, MAPPING, SCORERS, f"{SCORERS}/*"]


def export(bundle: Bundle, path: Path, overwrite: bool, half: bool = False) -> None:
    with new_folder(path, overwrite) as folder:
        check_replaceable(path)
        write_exported(bundle, folder, half=half)


def check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is not a folder, so it cannot be the output.")
    for old in path.iterdir() if path.exists() else ():
        if not (any(map(old.match, FILE_PATTERNS)) and (path / MANIFEST).exists()):
            raise InputError(f"{path} holds {old.name}, which no export wrote, so it is kept.")


def write_exported(
    bundle: Bundle, folder: Path, rescores: bool = False, half: bool = False
) -> None:
    """Fill the empty `folder`. If it `rescores`, the caller then adds the files for that."""
    sides = {"source": bundle.source, "target": bundle.target}
    shared = {}
    for number, model in enumerate(bundle.models, 1):
        shared[number], weights = _without_repeats(model.network.state_dict())
        if half:
            weights = {name: _halved(name, weight) for name, weight in weights.items()}
        # The library's own writer would hide a full disk, and make the file private.
        (folder / _WEIGHTS.format(number)).write_bytes(safetensors.torch.save(weights))
    symbols = {name: codec.vocabulary.symbols for name, codec in sides.items()}
    (folder / _VOCABULARIES).write_bytes(json.dumps(symbols, ensure_ascii=False).encode())
    if bundle.source.subwords:
        (folder / SUBWORDS).write_bytes(bundle.source.subwords.model)
    if codes := bundle.source.bpe_codes or bundle.target.bpe_codes:
        (folder / BPE_CODES).write_bytes(codes.encode())
    if casings := {codec.language: codec.casing for codec in sides.values() if codec.casing}:
        write_casings(folder, casings)
    manifest = {
        "version": VERSION,
        **{
            name: {"language": c.language, "multi30k_form": c.multi30k_form, **asdict(c.style)}
            for name, c in sides.items()
        },
        "members": [
            {"description": model.description.to_config(), "shared_weights": shared[number]}
            for number, model in enumerate(bundle.models, 1)
        ],
        **({"rescores": True} if rescores else {}),
        "sha256": {path.name: sha256(path) for path in sorted(folder.iterdir())},
    }
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")


def _halved(name: str, weight: Tensor) -> Tensor:
    """Loading widens it again."""
    if not weight.is_floating_point():
        return weight
    if not weight.half().isfinite().all():
        raise InputError(f"{name} is too large for half precision. Leave --half out.")
    return weight.half()


def read_exported(folder: Path) -> Bundle:
    with manifest_of(folder) as manifest:
        return _read(folder, manifest)


def rescoring_of(folder: Path) -> Path | None:
    """Its weights file, if it was exported with one."""
    with manifest_of(folder) as manifest:
        if not manifest.get("rescores"):
            return None
    if not (folder / RESCORING).is_file():
        raise InputError(f"{folder} lacks {RESCORING}. Copy the whole folder, or export it again.")
    return folder / RESCORING


@contextmanager
def manifest_of(folder: Path) -> Iterator[Any]:
    """Whatever the block finds missing or of the wrong type is the manifest's fault."""
    if not (path := folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}, so it is not a whole exported model.")
    try:
        manifest = json.loads(path.read_bytes())
        check_version(manifest["version"], VERSION, path)
        yield manifest
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def _read(folder: Path, manifest: Any) -> Bundle:
    def checked(name: str) -> Path:
        """Only names of our own are opened, never one that the manifest chooses."""
        if not (folder / name).is_file():
            raise InputError(f"{folder} lacks {name}. Copy the whole folder, or export it again.")
        if sha256(folder / name) != manifest["sha256"][name]:
            raise InputError(f"{folder / name} is cut off, or is not the file that was exported.")
        return folder / name

    symbols = json.loads(checked(_VOCABULARIES).read_bytes())
    subwords = read_subwords(checked(SUBWORDS).parent) if SUBWORDS in manifest["sha256"] else None
    codes = checked(BPE_CODES).read_bytes().decode() if BPE_CODES in manifest["sha256"] else None

    casings = read_casings(checked(CASING).parent) if CASING in manifest["sha256"] else {}

    def codec(side: str) -> Codec:
        facts, vocabulary = manifest[side], Vocabulary(symbols[side])
        language, multi30k_form = facts["language"], facts["multi30k_form"]
        style = TextStyle(
            TextForm(**facts["form"]),
            facts["scripts"],
            facts["one_sentence_a_line"],
            facts["like_moses"],
        )
        own_codes = codes if vocabulary.scheme == "subword_nmt" else None
        return Codec(
            language, vocabulary, style, multi30k_form, subwords, own_codes, casings.get(language)
        )

    bundle = Bundle([], codec("source"), codec("target"))
    vocabularies = bundle.source.vocabulary, bundle.target.vocabulary
    models = []
    for number, member in enumerate(manifest["members"], 1):
        description = Description.from_config(member["description"], folder / MANIFEST)
        description.check_reads(bundle.languages, *vocabularies, folder)
        weights = safetensors.torch.load_file(path := checked(_WEIGHTS.format(number)))
        weights |= {name: weights[first] for name, first in member["shared_weights"].items()}
        models.append(Model.with_weights(description, *vocabularies, weights, path))
    if not models:
        raise ValueError("it has no members")
    return replace(bundle, models=models)


def _without_repeats(weights: dict[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """For each weight that is another's twin, that one's name; and all the others."""
    first: dict[object, str] = {}
    names = {
        n: first.setdefault((w.data_ptr(), w.shape, w.stride()), n) for n, w in weights.items()
    }
    kept = {name: weights[name].cpu().contiguous().clone() for name in first.values()}
    return {name: twin for name, twin in names.items() if name != twin}, kept
