"""The sentences of a line that holds several."""

import re
from functools import cache

_OPENING = "\"'“„‘«»(¿¡"
_BOUNDARY = re.compile(
    rf"""(?P<stop>[.!?]+)(?P<closing>["'”’»«“)\]]*)\s+(?=[{_OPENING}]*(?P<next>\w))"""
    r"|[。！？।]+[」』）”]*\s*(?=[「『（“]*\w)"
)
_SHORT_FORM = re.compile(
    r".|.*\..*|[b-df-hj-np-tv-xz]+|approx|dept|inc|etc|ca|lbs?|oz"
)  # J., u.s., ft.


def split_sentences(line: str, language: str) -> list[str]:
    ends = [found.end() for found in _BOUNDARY.finditer(line) if _ends_one(found, language)]
    parts = [line[start:end] for start, end in zip([0, *ends], [*ends, len(line)], strict=True)]
    return [part.strip() for part in parts] if ends else [line]


def _ends_one(found: re.Match[str], language: str) -> bool:
    line, stop, following = found.string, found["stop"], found["next"]
    before = line[max(0, found.start() - 300) : found.end()]
    quoted = (before.count('"') + before.count("&quot;")) % 2 or before.count("「") > before.count(
        "」"
    )
    if quoted or before.count("(") > before.count(")") or not any(map(str.isalpha, before)):
        return False
    if stop is None:
        return True
    if stop != "." or found["closing"]:  # as in: "Go!" he says
        return not following.islower() or (stop in "!?" and not found["closing"] and line.islower())
    word = line[max(0, found.start() - 30) : found.start()].rpartition(" ")[2].lstrip(_OPENING)
    if word.isdecimal():  # many languages write an ordinal so: am 3. Mai
        return language == "en" and following.isalpha()
    if word and following.islower() and not line.islower() and not (word.islower() and word[3:]):
        return False  # on Fifth Ave. at night
    if word.isupper() and word[1:].isalpha() and following.isupper():
        return True  # on TV. A dog
    short = word.lower()
    return not word or not (
        _SHORT_FORM.fullmatch(short) or short in _abbreviations(language, following.isdecimal())
    )


@cache
def _abbreviations(language: str, before_a_number: bool) -> set[str]:
    from sacremoses.corpus import NonbreakingPrefixes  # takes a second to import

    entries = (line.lower().split() for line in NonbreakingPrefixes().words(language))
    return {word for word, *numeric_only in entries if before_a_number or not numeric_only}
