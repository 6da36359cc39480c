"""Brings texts that will be compared into one form, or says why that cannot be done."""

from collections.abc import Callable, Iterable, Sequence

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form.description import FormEvidence, TextForm
from fairseq_mmvnmt.text.form.spelling import compose, escape, unescape

# The fields of `TextForm` that no conversion can restore: their names when False and when True.
_NAMES = {
    "spaced": ("without spaces between words", "split into words"),
    "tokenized": ("raw", "tokenised"),
    "lowercase": ("cased", "lower-cased"),
}
_OPTIONS = {
    "spaced": "--tokenize char to score them as they are",
    "tokenized": "--tokenize 13a to score them as they are",
    "lowercase": "--case lower to ignore that, or --case mixed to count it",
}


def common_spelling(
    texts: Sequence[FormEvidence], wanted: TextForm | None = None
) -> Callable[[Iterable[str]], list[str]]:
    """What gives all these texts the same escapes and accents. It changes none if they agree.

    The escapes become those of `wanted`, or else of the first text that shows any.
    """
    wanted, steps = wanted or TextForm(), []
    shown = {text.majority("escaped") for text in texts}
    if {wanted.escaped, *shown} >= {True, False}:
        forms = [wanted, *(text.form() for text in texts)]
        first = next(form for form in forms if form.escaped is not None)
        # Raw text has its few escapes from a web page, and sacrebleu would split them up.
        steps.append(escape if first.escaped and first.tokenized is not False else unescape)
    accents = {composed for text in texts for composed in text.votes["composed"]}
    if False in accents and (True in accents or wanted.composed):
        steps.append(compose)

    def respell(lines: Iterable[str]) -> list[str]:
        for step in steps:
            lines = map(step, lines)
        return list(lines)

    return respell


def check_alike(name: object, form: TextForm, other: object, other_form: TextForm) -> None:
    """For texts that must have one form, whatever the options."""
    if field := _first_difference(form, other_form, _NAMES):
        ours, theirs = (_NAMES[field][getattr(each, field)] for each in (form, other_form))
        raise InputError(f"{name} is {ours} but {other} is {theirs}. Give both in one form.")


def check_like_references(
    name: object, form: TextForm, references: TextForm, tokens: bool, case: bool
) -> None:
    """Text in another form than its references would get a low score that means nothing."""
    # The tokenisers for text without spaces split the words and the punctuation of both sides.
    fields = ["spaced", "tokenized"] if tokens and references.spaced is not False else []
    if field := _first_difference(form, references, fields + ["lowercase"] * case):
        ours, theirs = (_NAMES[field][getattr(each, field)] for each in (form, references))
        raise InputError(
            f"{name} is {ours} but the references are {theirs}. Give both in one form; "
            f"`mmvnmt translate --tokenized` keeps a data folder's. Or pass {_OPTIONS[field]}."
        )


def _first_difference(first: TextForm, second: TextForm, fields: Iterable[str]) -> str | None:
    return next(
        (f for f in fields if {getattr(first, f), getattr(second, f)} == {True, False}), None
    )
