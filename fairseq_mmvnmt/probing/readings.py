"""Whether a free translation took the reading of the correct translation or of the wrong one."""

from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from fairseq_mmvnmt.text.form.description import UNSPACED_LETTER
from fairseq_mmvnmt.text.words import words_of

Words = list[str]


class Reading(NamedTuple):
    side: str  # "correct", "wrong" or "neither", which is also a mix of the two
    complete: bool  # whether it has every deciding word of that side


_NEITHER = Reading("neither", False)


def reading_of(translation: str, correct: str, wrong: str) -> Reading:
    """The deciding words are those in which `correct` and `wrong` differ.

    One of them is enough where it stands in its place, so an article decides although its noun was
    translated otherwise, and the same article elsewhere does not. Out of place, it takes them all.
    """
    known = _unspaced_differences(words_of(correct), words_of(wrong))
    found, *sides = (words_of(text, known) for text in (translation, correct, wrong))
    if Counter(sides[0]) == Counter(sides[1]):  # only their order differs
        lead = len(_matched_places(sides[0], found)) - len(_matched_places(sides[1], found))
        return Reading("correct" if lead > 0 else "wrong", found in sides) if lead else _NEITHER
    differences, shown = _differences(*sides), {}
    for name, side, spans in zip(("correct", "wrong"), sides, differences, strict=True):
        if deciding := [place for span in spans for place in span]:
            own = {side[place] for place in deciding}
            complete = not Counter(word for word in side if word in own) - Counter(found)
            matched = _matched_places(side, found)
            if complete or matched.intersection(deciding):
                shown[name] = complete or matched.issuperset(deciding)
        elif spans:  # it only lacks words of the other, so their neighbours must meet
            ends, neighbours = ["", *side, ""], set(pairwise(["", *found, ""]))
            if all((ends[span.start], ends[span.start + 1]) in neighbours for span in spans):
                shown[name] = True
    return Reading(*shown.popitem()) if len(shown) == 1 else _NEITHER


def _differences(first: Words, second: Words) -> tuple[list[range], list[range]]:
    """The spans of each that the other lacks. They do not depend on which is given first."""
    if first > second:
        theirs, ours = _differences(second, first)
        return ours, theirs
    edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    edits = [edit for edit in edits if edit[0] != "equal"]
    return [range(*edit[1:3]) for edit in edits], [range(*edit[3:]) for edit in edits]


def _unspaced_differences(first: Words, second: Words) -> list[str]:
    """Without spaces, each differing stretch is one word: a letter of it would match by chance."""
    return [
        "".join(words)
        for side, spans in zip((first, second), _differences(first, second), strict=True)
        for span in spans
        if (words := side[span.start : span.stop]) and all(map(UNSPACED_LETTER.match, words))
    ]


def _matched_places(reference: Words, found: Words) -> frozenset[int]:
    """The words of `reference` that stay when the fewest edits turn it into `found`."""
    row: list[tuple[int, frozenset[int]]] = [(n, frozenset()) for n in range(len(found) + 1)]
    for place, word in enumerate(reference):
        above, row = row, [(place + 1, frozenset())]
        for other, (edits, kept), over in zip(found, above, above[1:], strict=False):
            paired = (edits, kept | {place}) if word == other else (edits + 1, kept)
            skipped = [(cost + 1, places) for cost, places in (over, row[-1])]
            row.append(min(*skipped, paired, key=lambda cell: (cell[0], -len(cell[1]))))
    return row[-1][1]
