"""Training pairs that teach a model to copy the names and numbers that it has never seen.

A corpus has too few of either. So in some of its pairs, a word and its translation give way
to one made-up name or number.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fairseq_mmvnmt.text.form.description import form_of

SHARE = 0.1  # of the corpus, for pairs with names
_MOST_PAIRS = 50_000
_COMMON_WORDS = 600  # of each language, among which translations are looked for
_WORD = re.compile(r"(?<![\w'&-])[^\W\d_]+(?![\w;-])")
# With no spaces, a run of Han or of katakana is the nearest thing to a word.
_RUN = re.compile("[\u3400-\u9fff]+|[\u30a1-\u30fc]+")
_NUMBER = re.compile(r"(?<![#\d])\d+")

Span = tuple[int, int]
Slot = tuple[Span, Span]  # the same thing in a source and in its target


def copying_pairs(
    sources: Sequence[str], targets: Sequence[str], seed: int
) -> Iterator[tuple[int, str, str]]:
    """Each with the number of the pair that it was made from."""
    draws = random.Random(seed)
    sample = draws.sample(range(len(sources)), min(len(sources), _MOST_PAIRS))
    links = _WordLinks([sources[i] for i in sample], [targets[i] for i in sample])
    cased = any(sources[i] != sources[i].lower() for i in sample)
    inventor = _Inventor([word for word, _ in links.source_words.most_common()], cased, draws)
    wanted = int(SHARE * len(sources))
    with_numbers = [i for i in sample if _shared_numbers(sources[i], targets[i])]
    for i in (2 * with_numbers)[: wanted // 4]:
        slots = _shared_numbers(sources[i], targets[i])
        yield i, *_filled(sources[i], targets[i], slots, [inventor.number() for _ in slots])
    for i in draws.sample(range(len(sources)), wanted):
        slots = links.slots(sources[i], targets[i])
        opening = slots[:1] if draws.random() < 0.4 else []  # a name is often the subject
        draws.shuffle(slots)
        slots = list(dict.fromkeys(opening + slots))[: draws.choice([1, 2, 2, 3])]
        fillers = [inventor.number() if draws.random() < 0.3 else inventor.name() for _ in slots]
        if slots:
            yield i, *_filled(sources[i], targets[i], slots, fillers)


class _WordLinks:
    """Which common words translate each other, judged by the pairs in which they meet."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        self._word = [
            _RUN if form_of(side[:1000]).spaced is False else _WORD for side in (sources, targets)
        ]
        sides = [
            [{*word.findall(line.lower())} for line in side]
            for word, side in zip(self._word, (sources, targets), strict=True)
        ]
        self.source_words = Counter(word for words in sides[0] for word in sorted(words))
        target_words = Counter(word for words in sides[1] for word in sorted(words))
        self._rows, self._columns = (
            {
                word: place
                for place, (word, n) in enumerate(counts.most_common(_COMMON_WORDS))
                if n >= 5
            }
            for counts in (self.source_words, target_words)
        )
        x, y = np.zeros((2, len(sources), _COMMON_WORDS), np.float32)
        for matrix, side, places in zip((x, y), sides, (self._rows, self._columns), strict=True):
            for row, words in zip(matrix, side, strict=True):
                row[[places[word] for word in words if word in places]] = 1
        together = x.T @ y
        dice = 2 * together / np.maximum(1, x.sum(0)[:, None] + y.sum(0))
        # The commonest words are articles and prepositions, whose places no name would take.
        dice[x.mean(0) > 0.3] = 0
        self._translate = (dice >= 0.6) & (dice == dice.max(0)) & (dice == dice.max(1)[:, None])
        self._implied = together / np.maximum(1, y.sum(0)) >= 0.9  # the source's, by the target's

    def slots(self, source: str, target: str) -> list[Slot]:
        """A slot takes in the word before, such as an article, if that too has its partner."""
        sides = [list(self._word[0].finditer(source)), list(self._word[1].finditer(target))]
        rows, columns = (
            [places.get(found[0].lower(), -1) for found in side]
            for side, places in zip(sides, (self._rows, self._columns), strict=True)
        )
        linked = [
            (i, j)
            for i, row in enumerate(rows)
            for j, column in enumerate(columns)
            if min(row, column) >= 0
            and self._translate[row, column]
            and rows.count(row) == columns.count(column) == 1
        ]
        slots = []
        for i, j in linked:
            before = int(
                min(i, j) > 0
                and min(rows[i - 1], columns[j - 1]) >= 0
                and self._implied[rows[i - 1], columns[j - 1]]
                and not any(a == i - 1 or b == j - 1 for a, b in linked)
            )
            slots.append(
                (
                    (sides[0][i - before].start(), sides[0][i].end()),
                    (sides[1][j - before].start(), sides[1][j].end()),
                )
            )
        return slots


class _Inventor:
    def __init__(self, words: list[str], cased: bool, draws: random.Random) -> None:
        """`words` come commonest first."""
        self._words, self._cased, self._draws = words or ["x"], cased, draws
        self._short_words = [word for word in words[:100] if len(word) <= 3] or [""]
        self._ranks = [1 / rank for rank in range(1, len(self._short_words) + 1)]
        self._letters = sorted({letter for word in words[:2000] for letter in word}) or ["x"]

    def number(self) -> str:
        digits = self._draws.choice([1, 2, 2, 3, 3, 4, 4, 4, 5, 6])
        return str(self._draws.randrange(10 ** (digits - 1), 10**digits))

    def name(self) -> str:
        words = [self._word() for _ in range(self._draws.choice([1, 1, 2]))]
        return " ".join(word.capitalize() if self._cased else word for word in words)

    def _word(self) -> str:
        """Scraps of real words, and odd letters, as a foreign name looks to the subwords."""
        draws = self._draws
        # Abel begins with the subwords of a, and Anna with those of an.
        scraps = draws.choices(self._short_words, self._ranks) if draws.random() < 0.3 else []
        for _ in range(draws.randint(2, 4)):
            word = draws.choice(self._words)
            start = draws.randrange(len(word))
            scrap = word[start : start + draws.randint(2, 3)]
            scraps.append(draws.choice(self._letters) if draws.random() < 0.3 else scrap)
        return "".join(scraps)


def _shared_numbers(source: str, target: str) -> list[Slot]:
    ours, theirs = (
        {found[0]: found.span() for found in _NUMBER.finditer(line)} for line in (source, target)
    )
    once = (
        n for n in ours if _NUMBER.findall(source).count(n) == _NUMBER.findall(target).count(n) == 1
    )
    return [(ours[number], theirs[number]) for number in once]


def _filled(source: str, target: str, slots: list[Slot], fillers: list[str]) -> tuple[str, str]:
    lines = []
    for side, line in enumerate((source, target)):
        spans = (slot[side] for slot in slots)
        for (start, end), filler in sorted(zip(spans, fillers, strict=True), reverse=True):
            line = line[:start] + filler + line[end:]
        lines.append(line)
    return lines[0], lines[1]
