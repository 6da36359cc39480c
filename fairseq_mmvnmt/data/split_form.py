"""Whether a split's text has the form of the training text."""

import itertools
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import FormEvidence, TextForm, form_of
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k
from fairseq_mmvnmt.text.nbest.not_text import read_sentences

SAMPLE = 1000  # lines that are enough to show a file's form
_WORDS = {  # for False and True
    "spaced": ("not split into words", "split into words"),
    "tokenized": ("not tokenised", "tokenised"),
    "lowercase": ("cased", "in lower case"),
}


def other_than_sentences(path: Path) -> list[str]:
    """A fault if it has scores, columns or JSON, as another system's output may."""
    try:
        next(read_sentences(path), None)
    except InputError as error:
        return [str(error)]
    return []


def first_lines(path: Path) -> list[str]:
    return list(itertools.islice(filter(None, read_lines(path)), SAMPLE))


def multi30k_conflict(lines: list[str], language: str) -> str | None:
    """`form_conflict` for a tokenised folder, which release 0.2.0 filled without looking."""
    if not form_conflict(lines, TextForm(tokenized=True, lowercase=True)):
        return None
    # Moses does not split off the stops of every script.
    return form_conflict(lines, form_of(tokenize_like_multi30k(lines, language)))


def form_conflict(lines: list[str], expected: TextForm) -> str | None:
    """How the lines differ from `expected`, as a sentence that lacks its subject."""
    evidence = FormEvidence(lines)
    form = evidence.form()
    differences = []
    for field, words in _WORDS.items():
        found, wanted = getattr(form, field), getattr(expected, field)
        if found is None and evidence.votes[field][False] > evidence.votes[field][True] == 0:
            found = False  # a line or two are enough to show a capital
        if None not in (found, wanted) and found != wanted:
            differences.append((words[found], words[wanted]))
    if not differences:
        return None
    found_words, wanted_words = (" and ".join(side) for side in zip(*differences, strict=True))
    return f"is {found_words}, but the folder's form is {wanted_words}"
