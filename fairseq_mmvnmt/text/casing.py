"""Cased text as lower-case text and a few marks, so that a model learns each word once.

A mark follows a word only where its case is not the expected one: the usual case of a known
word, that of most rare words for any other, and a capital at the start of a line.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

# Unicode keeps these characters out of all texts.
_MARKED: dict[str, Callable[[str], str]] = {
    "\ufdd0": str.lower,
    "\ufdd1": str.capitalize,
    "\ufdd2": str.upper,
}
CASE_MARKS = list(_MARKED)
VISIBLE_MARKS = str.maketrans(
    dict(zip(CASE_MARKS, ["<lower>", "<Capital>", "<UPPER>"], strict=True))
)
_WORD = re.compile(rf"([^\W\d_]+)([{''.join(CASE_MARKS)}]*)|[{''.join(CASE_MARKS)}]")
_KNOWN = 3  # times. Rarer words keep their marks, from which a model learns those of unseen ones.


@dataclass(frozen=True)
class Casing:
    usual: dict[str, str]  # by their lower case, the words that differ from the rare ones
    rare_words_capitalised: bool  # as in German
    lines_capitalised: bool

    @staticmethod
    def learn(lines: Iterable[str]) -> "Casing":
        inside: Counter[str] = Counter()
        starts: Counter[bool] = Counter()
        for line in lines:
            if words := [word for word, _ in _WORD.findall(line) if word]:
                starts[words[0][0].isupper()] += 1
                inside.update(words[1:])
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for word, count in inside.items():
            spellings[word.lower()][word] = count
        rare = Counter(max(s)[0].isupper() for s in spellings.values() if s.total() < _KNOWN)
        plain = Casing({}, rare[True] > rare[False], starts[True] > starts[False])
        known = {key: s.most_common(1)[0][0] for key, s in spellings.items() if s.total() >= _KNOWN}
        usual = {key: word for key, word in sorted(known.items()) if word != plain._expected(key)}
        return Casing(usual, plain.rare_words_capitalised, plain.lines_capitalised)

    def mark(self, line: str) -> str:
        """A word that no mark can restore, such as an unknown McCoy, stays as it is."""

        def marked(word: str, _: str, expected: str) -> str:
            lower = word.lower()
            if not _WORD.fullmatch(lower):  # İ gains a combining dot
                return word
            if word == expected:
                return lower
            return next((lower + m for m, case in _MARKED.items() if case(lower) == word), word)

        return self._rewrite(line, marked)

    def restore(self, line: str) -> str:
        def restored(word: str, marks: str, expected: str) -> str:
            if word != word.lower():
                return word
            return _MARKED[marks[0]](word) if marks else expected

        return self._rewrite(line, restored)

    def _rewrite(self, line: str, change: Callable[[str, str, str], str]) -> str:
        """`change` gets each word, the marks after it, and its expected spelling."""
        first = self.lines_capitalised

        def rewrite(found: re.Match[str]) -> str:
            nonlocal first
            if not (word := found[1]):
                return ""
            expected = self._expected(word.lower())
            if first:
                expected, first = expected[0].title() + expected[1:], False
            return change(word, found[2], expected)

        return _WORD.sub(rewrite, line)

    def _expected(self, lower: str) -> str:
        return self.usual.get(lower) or (
            lower.capitalize() if self.rare_words_capitalised else lower
        )
