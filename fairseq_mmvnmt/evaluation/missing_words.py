"""The paper's finding as a number: how many of the reference's words a translation leaves out."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from fairseq_mmvnmt.evaluation.metrics import Measured, References
from fairseq_mmvnmt.text.form.description import form_of
from fairseq_mmvnmt.text.form.spelling import folded
from fairseq_mmvnmt.text.word_lists import word_key


class MissingWords:
    """A percentage, in which case and punctuation do not count. The nearest reference does."""

    def __init__(
        self, references: References, tokenize: Callable[[str], str], only: Collection[str] | None
    ) -> None:
        """`only` is from `read_word_list`."""
        self._tokenize, self._only = tokenize, only
        self._unspaced = only is not None and form_of(references[0]).spaced is False
        self._wanted = [list(map(self._words, lines)) for lines in zip(*references, strict=True)]
        self.signature = f"nrefs:{len(references)}|words:{len(self._only or ()) or 'all'}"

    def __call__(self, hypotheses: Sequence[str]) -> Measured:
        rows = [(gone.total(), wanted.total()) for gone, wanted in self.compare(hypotheses)]
        return Measured(np.array(rows, np.float64), lambda n: 100 * n[0] / n[1] if n[1] else 0)

    def compare(self, hypotheses: Sequence[str]) -> list[tuple[Counter[str], Counter[str]]]:
        """For each sentence, the missing words and all the words of that reference."""
        return [
            min(((wanted - found, wanted) for wanted in choices), key=lambda pair: pair[0].total())
            for found, choices in zip(map(self._words, hypotheses), self._wanted, strict=True)
        ]

    def any_wanted(self) -> bool:
        return any(map(any, self._wanted))

    def _words(self, line: str) -> Counter[str]:
        if self._only is None:
            tokens = self._tokenize(line).lower().split()
            # Moses writes some punctuation with letters, as in &quot;
            return Counter(t for t in tokens if any(map(str.isalnum, t)) and t[0] + t[-1] != "&;")
        if self._unspaced:
            text = folded(line).replace(" ", "")
            return Counter({word: text.count(word) for word in self._only if word in text})
        return Counter(filter(self._only.__contains__, map(word_key, self._tokenize(line).split())))
