"""What the lists themselves say of each candidate, and the user's files of numbers."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import fastchrf
import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.rescoring.feature import Columns
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.merging import Sentence

CONSENSUS_SIZE = 12
MAX_OWN_FEATURES = 200  # of one list, for one sentence


def list_columns(sentence: Sentence, lists: Sequence[str], forward: np.ndarray | None) -> Columns:
    """`lists` are their names, and `forward` is the forward model's score for each token."""
    texts = sentence.texts
    columns = {"words": np.array([len(text.split()) for text in texts], float)}
    if forward is not None:
        columns["forward.consensus"] = _consensus(
            texts, np.argsort(-forward, kind="stable").tolist()
        )
    for number, entries in enumerate(sentence.systems):
        places, prefix = list(entries), f"list{number + 1}"
        where = f"{lists[number]}, sentence {sentence.number}"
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


class UserColumn:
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
