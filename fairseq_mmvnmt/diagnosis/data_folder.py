"""Whether a data folder is whole, and its parts agree."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.data.corpus import Corpus
from fairseq_mmvnmt.data.folder import (
    SUBWORDS,
    FolderRecord,
    needs_target,
    read_casings,
    read_subwords,
)
from fairseq_mmvnmt.data.stored_text import stored_side
from fairseq_mmvnmt.diagnosis.corpus_text import examine_text
from fairseq_mmvnmt.diagnosis.findings import Finding, check
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import PARTIAL
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.splits import NoImagesError, image_list_path
from fairseq_mmvnmt.images.tables import blocks
from fairseq_mmvnmt.text.lines import read_aligned
from fairseq_mmvnmt.text.subwords import MAX_TOKENS
from fairseq_mmvnmt.text.vocabulary import Vocabulary

_AGAIN = "Copy the folder again, or make a new one with `mmvnmt prepare`."
_BINARY = re.compile(r"(.+)\.([^.]+-[^.]+)\.([^.]+)\.(?:idx|bin)")
_Dictionaries = Callable[[str], Vocabulary]  # by language


def examine_folder(
    folder: Path, images: ImageSource, accept_corpus: bool = False
) -> Iterator[Finding]:
    splits: dict[str, dict[str, Path]] = defaultdict(dict)  # each language's prefix
    for path in sorted(folder.glob("*")):
        if found := _BINARY.fullmatch(path.name):
            splits[found[1]][found[3]] = path.with_suffix("")
    dictionaries = functools.cache(
        lambda language: Vocabulary.read(folder / f"dict.{language}.txt")
    )
    whole = check(str(folder), functools.partial(_layout, folder, splits, dictionaries), _AGAIN)
    yield whole
    if whole.verdict != "ok":
        return
    corpora: list[Corpus] = []

    def examine(split: str) -> str:
        corpus = _corpus(folder, split, splits[split], dictionaries)
        corpora.append(corpus)
        return _images(folder, split, len(corpus.source), images)

    for split in splits:
        mend = "Mend that file, or make a new folder with `mmvnmt prepare`."
        yield check(split, functools.partial(examine, split), mend)
    yield from examine_text(folder, corpora, accept_corpus)
    for path in folder.glob(f"{PARTIAL}*"):
        yield Finding(
            "note", path.name, "is from a killed command, or one still running. Delete it."
        )


def _layout(folder: Path, splits: dict[str, dict[str, Path]], dictionaries: _Dictionaries) -> str:
    if not splits:
        raise InputError("There is no SPLIT.SRC-TGT.LANG.idx here, so this is no data folder.")
    record = FolderRecord.read(folder)
    if record and (lost := record.splits.keys() - splits.keys()):
        raise InputError(f"The files of {', '.join(sorted(lost))} are missing.")
    pieces = read_subwords(folder).pieces if record else None
    if record and record.case_marks:
        read_casings(folder)
    sizes = {}
    for language in sorted({language for sides in splits.values() for language in sides}):
        symbols = dictionaries(language).symbols
        if pieces and symbols[4:] != pieces[4:]:
            raise InputError(f"dict.{language}.txt is not the dictionary of {SUBWORDS}.")
        sizes[language] = len(symbols)
    return ", ".join(f"{language} has {size:,} symbols" for language, size in sizes.items())


def _corpus(
    folder: Path, split: str, prefixes: dict[str, Path], dictionaries: _Dictionaries
) -> Corpus:
    source, target = next(iter(prefixes.values())).name.split(".")[-2].split("-", 1)
    has_target = needs_target(split) or (folder / f"{split}.{target}").exists()
    if lost := {source, target if has_target else source} - prefixes.keys():
        raise InputError(f"{split}.{source}-{target}.{lost.pop()}.bin and .idx are missing.")
    sides = {}
    for language, prefix in prefixes.items():
        text = folder / f"{split}.{language}"
        name = text if text.exists() else Path(f"{prefix}.bin")
        sides[language] = stored_side(prefix, dictionaries(language), name)
    counts = {language: len(side) for language, side in sides.items()}
    if len(set(counts.values())) > 1:
        raise InputError(f"Its languages have different numbers of sentences: {counts}.")
    for language in sides:
        if (text := folder / f"{split}.{language}").exists():
            read_aligned(text, counts[language])
    return Corpus(split, sides[source], sides.get(target), MAX_TOKENS)


def _images(folder: Path, split: str, count: int, source: ImageSource) -> str:
    try:
        images = source.of_splits({split: count})
    except NoImagesError:
        if source.features or image_list_path(folder, split).exists():
            raise
        return f"{count:,} sentences, with no images"
    shown = images.rows[images.present]
    for _ in blocks(images.tables[0], np.unique(shown)):  # refuses NaN
        pass
    return f"{count:,} sentences, {len(shown):,} with an image"
