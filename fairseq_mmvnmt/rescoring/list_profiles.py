"""What tells one system's lists from another's, so that weights can know those they were tuned on.

Lists of one format still differ in their scores, features and lengths for the same sentence,
and such a difference keeps its sign from one test set to the next.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.agreement import check_alike
from fairseq_mmvnmt.text.form.description import TextForm
from fairseq_mmvnmt.text.nbest.merging import FIRST_CHECK, Sentence

Featured = Iterable[tuple[Sentence, dict[str, Any]]]

_CLEAR = 2.5  # standard errors, both in tuning and now
_NOT_THE_LISTS_OWN = ("proposed", "best", "consensus")
_ADVICE = "Give the same systems' lists in the same order as in tuning, or pass --trust-order."


@dataclass(frozen=True)
class ListProfile:
    format: str
    form: TextForm
    features: list[str]  # that every sentence has
    name_words: list[str]  # that its file's name has, and no other list's
    # For each earlier list, how far this one's traits lie above that one's, in standard errors.
    contrasts: list[dict[str, float]]
    size: int  # the most candidates that a sentence has; 0 in version 2

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "ListProfile":
        form = {
            name: None if value is None else bool(value) for name, value in fields["form"].items()
        }
        return ListProfile(
            str(fields["format"]),
            TextForm(**form),
            list(map(str, fields["features"])),
            list(map(str, fields["name_words"])),
            [{trait: float(z) for trait, z in row.items()} for row in fields["contrasts"]],
            int(fields.get("size", 0)),
        )


class Profiler:
    """Watches sentences and their features go by. Given `tuned`, it refuses other lists."""

    def __init__(
        self, names: Sequence[str], tuned: Sequence[ListProfile] = (), check_order: bool = True
    ) -> None:
        self._names, self._tuned, self._check_order = names, tuned, check_order
        self._features: list[dict[str, int]] = [defaultdict(int) for _ in names]
        # For two lists and a trait, the sum of their differences and that of the squares.
        self._sums: dict[tuple[int, int], dict[str, tuple[float, float]]] = defaultdict(dict)
        self._sizes = [0] * len(names)
        self._last = Sentence(-1, [], [])

    def watch(self, featured: Featured) -> Iterator[tuple[Sentence, dict[str, Any]]]:
        for sentence, columns in featured:
            self._add(sentence, columns)
            if sentence.number + 1 == FIRST_CHECK:
                self._check()
            yield sentence, columns
        self._check()

    def profiles(self) -> list[ListProfile]:
        words, last = list(map(_words, self._names)), self._last
        return [
            ListProfile(
                last.formats[k],
                last.forms[k].form(),
                [name for name, seen in self._features[k].items() if seen > last.number],
                sorted(words[k].difference(*words[:k], *words[k + 1 :]) if words[1:] else ()),
                [{t: _standard_errors(*s) for t, s in self._sums[j, k].items()} for j in range(k)],
                self._sizes[k],
            )
            for k in range(len(last.systems))
        ]

    def _add(self, sentence: Sentence, columns: dict[str, Any]) -> None:
        self._last, traits = sentence, []
        for k, entries in enumerate(sentence.systems):
            prefix, (best, *second) = f"list{k + 1}.", itertools.islice(entries, 2)
            self._sizes[k] = max(self._sizes[k], len(entries))
            own = {
                feature: float(values[best])
                for name, values in columns.items()
                if name.startswith(prefix)
                and (feature := name.removeprefix(prefix)) not in _NOT_THE_LISTS_OWN
            }
            for feature in own:
                self._features[k][feature] += 1
            own["length of the best"] = len(sentence.texts[best])
            if second:
                own["lead of the best"] = entries[best].score - entries[second[0]].score
            traits.append(own)
        for (j, earlier), (k, later) in itertools.combinations(enumerate(traits), 2):
            for trait in filter(earlier.__contains__, later):
                gap = later[trait] - earlier[trait]
                total, squares = self._sums[j, k].get(trait, (0, 0))
                self._sums[j, k][trait] = total + gap, squares + gap * gap

    def _check(self) -> None:
        names, tuned = self._names, self._tuned
        pairs = list(zip(names, self.profiles(), tuned, strict=False))
        for number, (name, found, known) in enumerate(pairs, 1):
            check_alike(name, found.form, f"list {number} of the tuning", known.form)
        if not self._check_order:
            return
        for k, (name, found, known) in enumerate(pairs):
            if found.format != known.format:
                raise InputError(
                    f"{name} is a {found.format} list, but list {k + 1} of the tuning was a "
                    f"{known.format} list. {_ADVICE}"
                )
            if self._features[k] and (lost := set(known.features) - self._features[k].keys()):
                raise InputError(
                    f"{name} lacks {min(lost)}, which list {k + 1} of the tuning had. {_ADVICE}"
                )
            for j, (now, then) in enumerate(zip(found.contrasts, known.contrasts, strict=False)):
                alike = (tuned[j].format, tuned[j].features) == (known.format, known.features)
                if alike and (trait := _reversed_trait(now, then)):
                    raise InputError(
                        f"{names[j]} and {name} seem to have changed places: they differ in "
                        f"'{trait}' the other way round than in tuning. {_ADVICE}"
                    )
        namesakes = [
            [k for k, known in enumerate(tuned) if _words(name) & set(known.name_words)]
            for name in names
        ]
        moved = [(j, like[0]) for j, like in enumerate(namesakes) if len(like) == 1 and like != [j]]
        if len({k for _, k in moved}) > 1:
            raise InputError(
                f"{names[moved[0][0]]} is list {moved[0][0] + 1}, but is named like list "
                f"{moved[0][1] + 1} of the tuning. {_ADVICE}"
            )


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower())) - {"gz", "xz"}


def _standard_errors(total: float, squares: float) -> float:
    """The error is that of differences with a mean of 0, so a few sentences prove nothing."""
    return round(total / math.sqrt(squares), 2) if 0 < squares < math.inf else 0.0


def _reversed_trait(now: dict[str, float], then: dict[str, float]) -> str | None:
    """The trait that is clearest both times, if it is clear and has changed its sign."""
    clarity = {t: min(abs(z), abs(then[t])) for t, z in now.items() if t in then}
    trait = max(clarity, key=clarity.__getitem__, default=None)
    return trait if trait and clarity[trait] >= _CLEAR and now[trait] * then[trait] < 0 else None
