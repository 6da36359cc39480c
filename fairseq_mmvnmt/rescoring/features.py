"""Every feature of every candidate. `docs/rescoring.md` lists them."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import fastchrf
import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.rescoring.cache import Cache
from fairseq_mmvnmt.rescoring.model_features import Columns, MappedCosine, ModelScore, SourceImages
from fairseq_mmvnmt.rescoring.weights import Models
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.merging import Inputs, Sentence, in_chunks, merged
from fairseq_mmvnmt.text.nbest.reading import name_of

CONSENSUS_SIZE = 12
MAX_OWN_FEATURES = 200  # of one list, for one sentence


@dataclass(frozen=True)
class FeatureSources:
    inputs: Inputs
    models: Models
    columns: Mapping[str, Path]  # the user's own: a number for each line of `rescore merge`
    images: ImageSource
    image_mode: str | None
    cache: Cache


def with_features(
    sources: FeatureSources, from_lists: bool = True
) -> Iterator[tuple[Sentence, Columns]]:
    """Streams each sentence with its features."""
    models, cache = sources.models, sources.cache
    scorers: list[Callable[[Sequence[Sentence]], Columns]] = []
    if models.mapping:
        scorers.append(MappedCosine(models.mapping.path, models.mapping.sha256, cache))
    text = sources.inputs.source
    if text is None and (models.forward or models.backward or models.mapping):
        raise InputError("Models and mappings need --source, the text that the lists translate.")
    if text and (members := models.forward or models.backward):
        images = SourceImages(
            replace(sources.images, data=members[0].data), text, sources.image_mode
        )
        sides = (models.forward, False), (models.backward, True)
        scorers[:0] = [
            ModelScore(members, back, images, cache) for members, back in sides if members
        ]
    own = {name: _UserColumn(path) for name, path in sources.columns.items()}

    for chunk in in_chunks(merged(sources.inputs)):
        of_chunk = {name: values for scorer in scorers for name, values in scorer(chunk).items()}
        start = 0
        for sentence in chunk:
            here = slice(start, start := start + len(sentence.texts))
            columns = {name: values[here] for name, values in of_chunk.items()}
            if from_lists:
                columns |= _from_lists(sentence, sources.inputs, columns.get("forward.mean"))
            for name, column in own.items():
                columns[f"user.{name}"] = column.take(len(sentence.texts))
            yield sentence, columns
    for column in own.values():
        column.finish()


def _from_lists(sentence: Sentence, inputs: Inputs, forward: np.ndarray | None) -> Columns:
    texts = sentence.texts
    columns = {"words": np.array([len(text.split()) for text in texts], float)}
    if forward is not None:
        columns["forward.consensus"] = _consensus(
            texts, np.argsort(-forward, kind="stable").tolist()
        )
    for number, entries in enumerate(sentence.systems):
        places, prefix = list(entries), f"list{number + 1}"
        where = f"{name_of(inputs.lists[number])}, sentence {sentence.number}"
        try:
            rows = [{**parse_features(e.features), "score": e.score} for e in entries.values()]
        except ValueError as error:
            raise InputError(f"{where}: a feature is not a number: {error}.") from None
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        if len(names) > MAX_OWN_FEATURES:
            raise InputError(f"{where}: there are over {MAX_OWN_FEATURES} features.")
        table = np.array([[row.get(name, 0) for name in names] for row in rows], float)
        if not np.isfinite(table).all():
            raise InputError(f"{where}: a score or a feature is NaN or infinite.")
        # A candidate that this system did not propose is taken to be average in its eyes.
        filled = np.tile(table.mean(0), (len(texts), 1))
        filled[places] = table
        columns |= {
            f"{prefix}.{name}": values for name, values in zip(names, filled.T, strict=True)
        }
        columns[f"{prefix}.proposed"] = np.isin(np.arange(len(texts)), places).astype(float)
        columns[f"{prefix}.best"] = (np.arange(len(texts)) == places[0]).astype(float)
        columns[f"{prefix}.consensus"] = _consensus(texts, places)
    return columns


def _consensus(texts: list[str], ranking: list[int]) -> np.ndarray:
    """Minimum Bayes risk: chrF against the pooled n-grams of the top of a ranking."""
    top = [texts[place] for place in ranking[:CONSENSUS_SIZE]]
    return np.nan_to_num(fastchrf.aggregate_chrf([texts], [top])[0])


class _UserColumn:
    _RULE = "A column has a number for each line that `mmvnmt rescore merge` prints."

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = ((n, line) for n, line in enumerate(read_lines(path), 1) if line.strip())

    def take(self, count: int) -> np.ndarray:
        values = []
        for number, line in itertools.islice(self._lines, count):
            try:
                values.append(float(line))
            except ValueError:
                values.append(math.nan)
            if not math.isfinite(values[-1]):
                raise InputError(f"{self._path}:{number}: expected a number, got {line[:40]!r}.")
        if len(values) < count:
            raise InputError(
                f"{self._path} has fewer lines than there are candidates. {self._RULE}"
            )
        return np.array(values)

    def finish(self) -> None:
        if next(self._lines, None):
            raise InputError(f"{self._path} has more lines than there are candidates. {self._RULE}")
