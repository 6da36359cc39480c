"""A page of results as text, Markdown and LaTeX. A user's words never become markup."""

import re
from collections.abc import Callable, Iterator

from fairseq_mmvnmt.evaluation.comparison import aligned
from fairseq_mmvnmt.experiments.layout import Page

# Of ASCII punctuation: what is markup anywhere, and what starts a list at a line's beginning.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&#~$!^{}@]|^[-+=]|(?<=\d)[.)](?= |$)|:(?=//|\w+:)|(?<=www)\.")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    # The end of the row above would take these as its own arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def as_text(page: Page) -> Iterator[str]:
    yield from (_one_line(page.title), "")
    for grid in page.grids:
        rows = [list(map(_one_line, row)) for row in grid.rows]
        yield from (grid.caption, *aligned(rows), "")
    yield from page.notes


def as_markdown(page: Page) -> Iterator[str]:
    yield from (f"# {_markdown(page.title)}", "")
    for grid in page.grids:
        header, *rows = (list(map(_markdown, row)) for row in grid.rows)
        yield from (f"## {_markdown(grid.caption)}", "")
        yield from (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        yield ""
    yield from (f"- {_markdown(note)}" for note in page.notes)


def as_latex(page: Page) -> Iterator[str]:
    """For `\\input`. It needs no package."""
    for grid in page.grids:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid.rows)
        yield from (
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{{'l' * len(grid.rows[0])}}}",
        )
        yield from (r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}")
        yield from (rf"\caption{{{_latex(f'{page.title}: {grid.caption}')}}}", r"\end{table}", "")
    yield from (f"% {_one_line(note)}" for note in page.notes)


FORMATS: dict[str, Callable[[Page], Iterator[str]]] = {
    "txt": as_text,
    "md": as_markdown,
    "tex": as_latex,
}


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", text).split())


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # or two would become a dash
