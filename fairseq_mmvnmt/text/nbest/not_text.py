"""Tells logs, scores and JSON from translations, which may well begin with `INFO:` or a number."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import SAMPLE_LINES, Sample

_LEVEL = "(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL)"
_TIME = "[0-9]{2}:[0-9]{2}:[0-9]{2}"
_LOG = re.compile(
    "|".join(
        [
            rf".{{0,40}}\| {_LEVEL} +\|",  # fairseq
            rf"\W?[-/0-9]{{8,10}}.{_TIME}[.,0-9]*\W{{1,4}}(?:[\w.]+ - )?{_LEVEL}\b",  # most others
            rf"\[[-0-9]{{10}} {_TIME}[.0-9]*\] ",  # Marian, CTranslate2
            rf"\[{_LEVEL}[:|][\w.:]+\] |{_LEVEL}:[\w.]+:",  # Sockeye, Hugging Face, Python
            rf"(?:[IWE][0-9]{{4}}|{_LEVEL} [-0-9]{{5}}) {_TIME}",  # TensorFlow, vLLM
            r"INFO: (?:Translated [0-9]+ sents|Loading model param|NOTE: Length of)",  # Nematus
            r"SENT [0-9]+: \[|(?:PRED|GOLD) (?:AVG )?SCORE: -?[0-9]",  # OpenNMT
            r"BEST TRANSLATION: .*\[total=",  # Moses
            r".{0,60}[0-9]%\|[^|]*\| *[0-9]+/[0-9]",  # a progress bar
            r"Traceback \(most recent call last\):|\S+\.py:[0-9]+: \w*Warning: |nohup: ",
        ]
    )
)
_STUMP = re.compile(r"\s*[0-9]+\s*(?:[|\t].*)?")

# Too exact for a sentence's own number, even where 1.000 is a thousand.
_EXACT = r"(?:-?[0-9]+[.,][0-9]{4,}|(?:-[0-9]+|0)[.,][0-9]{3})(?:[eE]-?[0-9]+)?"
_SEPARATOR = r"(?:\t| ?\|\|\| ?)"
_SCORES = "has a score beside its text"
_JSON = "is JSON or a Python value, and not a JSON object for each sentence on a line of its own"

_ALTERED = re.compile(r'.*\bH-[0-9]+[\s,;|"]+-[0-9]+[.,\t][0-9\w]')
_SCORE_COLUMN = re.compile(rf"\t{_EXACT}\t")

_ANY_LINE = {
    _SCORES: re.compile(rf" *(?:[0-9]+\t)?{_EXACT}{_SEPARATOR}|.*{_SEPARATOR}{_EXACT}\s*$"),
    "is from fairseq's output, but altered": _ALTERED,
    "is from a list with '|||' between its fields": re.compile(r"\s*[0-9]+\s*\|\|\|"),
    _JSON: re.compile(r"""[\s\[]*\{\s*(["'])\w+\1\s*:|\s+"\w+": ["\[{]"""),
}

_SCORE_FIRST = re.compile(rf"\W{{0,3}}(?:[0-9]+\W{{1,6}}?)?{_EXACT}(?![0-9])")
_SCORE_LAST = re.compile(rf"(?<![0-9.,]){_EXACT}\W{{0,3}}$|,-[0-9]+\.[0-9]+$")
_BULLET = re.compile(r"^(?:\w{1,3}[.)]|\W)\t")
# What, the fewest lines that show it, and the test that most lines must meet.
_MOST_LINES: list[tuple[str, int, Callable[[str], object]]] = [
    (_SCORES, 2, lambda line: _SCORE_FIRST.match(line) or _SCORE_LAST.search(line[-40:])),
    (
        "is from a Moses list that has lost its '|||'",
        1,
        re.compile(r'"?[0-9]+\W.*\w[=:] -?[0-9].*\W-?[0-9][0-9.,]*\W{0,3}$').match,
    ),
    ("is from fairseq's output, with no score", 1, re.compile(r"[STHDP]-[0-9]+\t.").match),
    (
        "has a column of numbers",
        2,
        re.compile(r"[-0-9.,]*[0-9] ?[\t|]|.*[\t|] ?[-0-9.,]*[0-9]$").match,
    ),
    ("has columns", 3, lambda line: "\t" in _BULLET.sub("", line) or "|||" in line),
    ("has a column after its final stop", 3, re.compile(r"[.!?。][,;|]\S{0,40}$").search),
    (
        _JSON,
        1,
        re.compile(r"""\[+(["']).*\1\]+$|\[+[-0-9.]+, [-0-9., \[\]]+\]$|[\[\]{}],?$""").match,
    ),
    ("is in SGML or XML", 2, re.compile(r"<seg\b").match),
]
_QUOTED_LINES = 5  # so many in a row are no dialogue
_AS_WRITTEN = (
    "Give a system's output as it wrote it, or the translations alone, one a line. "
    "docs/lists.md has the formats."
)


def is_log(line: str) -> bool:
    return ("|" in line or ":" in line) and bool(_LOG.match(line.lstrip("\r")))


def is_noise(line: str) -> bool:
    """Among numbered lines, one that does not even begin like them."""
    return not _STUMP.fullmatch(line)


def is_fragment(line: str) -> bool:
    """A candidate's line with its beginning changed, or the end of a spreadsheet's quoted cell."""
    ends_a_cell = line.endswith('"') and line.count('"') % 2 and not is_log(line)
    return bool(ends_a_cell or _SCORE_COLUMN.search(line) or _ALTERED.match(line))


def read_sentences(path: Path) -> Iterator[str]:
    """The lines of a file that can only be plain text, such as a reference."""
    lines = read_lines(path)
    head = list(itertools.islice(lines, SAMPLE_LINES))
    check_sample(path, list(enumerate(head, 1)), "Give the sentences alone, one a line.")
    yield from itertools.chain(head, lines)


def check_line(path: Path, number: int, line: str) -> None:
    if is_log(line):
        raise _refusal(path, number, line, "is from a log, and would pass for a translation")
    for what, pattern in _ANY_LINE.items():
        if pattern.match(line):
            raise _refusal(path, number, line, what)


def check_sample(path: Path, sample: Sample, remedy: str = _AS_WRITTEN) -> None:
    """Refuses what one line may have by chance, and most lines do not."""
    lines = [(number, line.strip()) for number, line in sample if line.strip()]
    for what, fewest, test in _MOST_LINES:
        found = [(number, line) for number, line in lines if test(line[:1000])]
        if len(found) >= fewest and 2 * len(found) > len(lines):
            raise _refusal(path, *found[0], what, remedy)
    if len(lines) >= _QUOTED_LINES and all(line[0] == '"' == line[-1] for _, line in lines):
        raise _refusal(
            path, *lines[0], "is in quotes like all the others, as in JSON or CSV", remedy
        )
    if lines and lines[0][1] in ("[", "{"):
        raise _refusal(path, *lines[0], _JSON, remedy)


def _refusal(
    path: Path, number: int, line: str, what: str, remedy: str = _AS_WRITTEN
) -> InputError:
    return InputError(f"{path}:{number}: {line[:60]!r} {what}.\n{remedy}")
