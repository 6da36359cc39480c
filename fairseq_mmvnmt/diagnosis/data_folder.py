"""Whether a data folder is whole, and its parts agree."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from fairseq.data import data_utils

from fairseq_mmvnmt.data.dictionary import PieceDictionary
from fairseq_mmvnmt.data.folder import IMAGES, SUBWORDS, FolderRecord, read_subwords
from fairseq_mmvnmt.diagnosis.findings import Finding, check
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import PARTIAL
from fairseq_mmvnmt.images.sentences import NoImagesError, load_sentence_images
from fairseq_mmvnmt.images.tables import NO_IMAGE, blocks
from fairseq_mmvnmt.inference.loading import load_models
from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask
from fairseq_mmvnmt.text.lines import read_aligned

_AGAIN = "Copy the folder again, or make a new one with `mmvnmt prepare`."
_BINARY = re.compile(r"(.+)\.([^.]+-[^.]+)\.([^.]+)\.(?:idx|bin)")


def examine_folder(
    folder: Path, features: Path | None, checkpoints: list[Path]
) -> Iterator[Finding]:
    splits: dict[str, dict[str, Path]] = defaultdict(dict)  # each language's prefix
    for path in sorted(folder.glob("*")):
        if found := _BINARY.fullmatch(path.name):
            splits[found[1]][found[3]] = path.with_suffix("")
    whole = check(str(folder), functools.partial(_layout, folder, splits), _AGAIN)
    yield whole
    if whole.verdict != "ok":
        return
    for split, sides in splits.items():
        examine = functools.partial(_split, folder, split, sides, features)
        yield check(split, examine, "Mend that file, or make a new folder with `mmvnmt prepare`.")
    for path in checkpoints:
        yield check(str(path), functools.partial(_checkpoint, path, folder, features), "")
    for path in folder.glob(f"{PARTIAL}*"):
        yield Finding(
            "note", path.name, "is from a killed command, or one still running. Delete it."
        )


def _dictionary(folder: Path, language: str) -> PieceDictionary:
    return MultimodalTranslationTask.load_dictionary(str(folder / f"dict.{language}.txt"))


def _layout(folder: Path, splits: dict[str, dict[str, Path]]) -> str:
    if not splits:
        raise InputError("There is no SPLIT.SRC-TGT.LANG.idx here, so this is no data folder.")
    record = FolderRecord.read(folder)
    if record and (lost := record.splits.keys() - splits.keys()):
        raise InputError(f"The files of {', '.join(sorted(lost))} are missing.")
    sizes = {}
    for language in sorted({language for sides in splits.values() for language in sides}):
        symbols = _dictionary(folder, language).symbols
        if record and symbols[4:] != read_subwords(folder).pieces[4:]:
            raise InputError(f"dict.{language}.txt is not the dictionary of {SUBWORDS}.")
        sizes[language] = len(symbols)
    return ", ".join(f"{language} has {size:,} symbols" for language, size in sizes.items())


def _split(folder: Path, split: str, sides: dict[str, Path], features: Path | None) -> str:
    counts = {language: _sentences(folder, language, prefix) for language, prefix in sides.items()}
    count = max(counts.values())
    source, target = next(iter(sides.values())).name.split(".")[-2].split("-", 1)
    has_target = re.fullmatch(r"(train|valid)\d*", split) or (folder / f"{split}.{target}").exists()
    if lost := {source, target if has_target else source} - sides.keys():
        raise InputError(f"{split}.{source}-{target}.{lost.pop()}.bin and .idx are missing.")
    if min(counts.values()) < count:
        raise InputError(f"Its languages have different numbers of sentences: {counts}.")
    for language in sides:
        if (text := folder / f"{split}.{language}").exists():
            read_aligned(text, count)
    try:
        images = load_sentence_images(features or folder / IMAGES, folder, {split: count})
    except NoImagesError:
        if features or (folder / f"{split}.images").exists():
            raise
        return f"{count:,} sentences, with no images"
    shown = images.rows[images.rows != NO_IMAGE]
    for _ in blocks(images.tables[0], np.unique(shown)):  # refuses NaN
        pass
    return f"{count:,} sentences, {len(shown):,} with an image"


def _sentences(folder: Path, language: str, prefix: Path) -> int:
    dictionary = _dictionary(folder, language)
    try:
        dataset = data_utils.load_indexed_dataset(str(prefix), dictionary)
        dataset[len(dataset) - 1]
    except (AssertionError, OSError, TypeError, ValueError):
        raise InputError(f"{prefix}.idx or {prefix}.bin is missing or cut off.") from None
    sampled = range(0, len(dataset), 1 + len(dataset) // 10_000)
    if max(int(dataset[i].max()) for i in sampled) >= len(dictionary):
        raise InputError(f"{prefix}.bin was made with a larger dictionary than this folder's.")
    return len(dataset)


def _checkpoint(path: Path, folder: Path, features: Path | None) -> str:
    task, models = load_models([path], folder, "cpu", image_features=features and str(features))
    if not all(weight.isfinite().all() for weight in models[0].parameters()):
        raise InputError("Its weights hold NaN or infinity. Use an earlier checkpoint.")
    if valid := next(folder.glob("valid.*.idx"), None):
        task.load_dataset(valid.name.partition(".")[0])  # holds the features to the model
    return f"translates {task.cfg.source_lang}-{task.cfg.target_lang}, and fits this folder"
