"""The data folder of the ambiguity stage, with pairs made from every training split."""

import logging
from collections import Counter
from pathlib import Path

from fairseq_mmvnmt.ambiguity.pairs import ambiguate
from fairseq_mmvnmt.ambiguity.table import Table
from fairseq_mmvnmt.data.folder import FolderRecord, is_training
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import linked_copy, scratch_folder
from fairseq_mmvnmt.training import recipe
from fairseq_mmvnmt.training.corpus import Pair, add_training_pairs, pairs_with_stored_images

logger = logging.getLogger(__name__)

_USUAL_START = 0.01  # of the real sources begin with a word that is no part of a tag


def with_ambiguous_pairs(data: Path, table: Table, repeats: int, seed: int, folder: Path) -> None:
    """Make `folder`: `data` and one more split, of pairs that only the image decides.

    An epoch has `train` so many `repeats`. The new pairs keep their share of it.
    """
    if (record := FolderRecord.read(data)) is None:
        raise InputError(f"--ambiguity adds a split, so `mmvnmt prepare` must have made {data}.")
    given = pairs_with_stored_images(data, "train", *table.languages)
    starts = Counter(word for source, _, _ in given for word in source.split()[:1])
    usual = {word for word, count in starts.items() if count >= _USUAL_START * len(given)}
    in_an_epoch = repeats * len(given)
    for split in sorted(set(filter(is_training, record.splits)) - {"train", *record.invented}):
        further = pairs_with_stored_images(data, split, *table.languages)
        in_an_epoch += len(further)
        if any(image for _, _, image in further):
            given += dict.fromkeys(_without_tag(further, usual))  # a weight repeats them
    sources, targets, images = zip(*given, strict=True)
    count = round(recipe.AMBIGUOUS_PAIRS * in_an_epoch)
    pairs = ambiguate(table, sources, targets, images, count, seed)
    logger.info(f"from {len(given):,} pairs, made {count:,} whose source says less than the target")
    with scratch_folder(folder.parent) as scratch:
        copy = linked_copy(data, scratch / "data")
        add_training_pairs(copy, *table.languages, pairs, invented=True)
        (scratch / "data").replace(folder)


def _without_tag(pairs: list[Pair], usual_starts: set[str]) -> list[Pair]:
    """A tag, such as "bt :", begins all the sources, in words that real ones seldom begin with."""
    words = 0
    for column in zip(*(source.split()[:-1] for source, _, _ in pairs), strict=False):
        if len(set(column)) > 1 or column[0] in usual_starts:
            break
        words += 1
    return [(source.split(None, words)[-1], target, image) for source, target, image in pairs]
