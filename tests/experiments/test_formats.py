import random
import re
import shutil
import string
import subprocess

import pytest
from markdown_it import MarkdownIt

from fairseq_mmvnmt.experiments.formats import as_latex, as_markdown, as_text
from fairseq_mmvnmt.experiments.layout import Grid, Page
from tests.helpers import write

DRAWS = random.Random(0)
TEXTS = [r"\input{/etc/x} 50% & $1_a^b", "[1] *a* | <b>x</b>", "* ![a](b) `c` &amp;", "- 1. ~~x~~"]
TEXTS += ["".join(DRAWS.choices(f"{string.punctuation}a1", k=6)) for _ in range(200)]
PAGE = Page(TEXTS[0], [Grid(TEXTS[1], [[text, text] for text in TEXTS])], [*TEXTS, "12. x"])


def test_markdown_shows_a_users_text_as_it_was_written():
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = [token for token in parser.parse("\n".join(as_markdown(PAGE))) if token.children]
    assert {child.type for block in blocks for child in block.children} == {"text"}
    cells = [text for row in PAGE.grids[0].rows for text in row]
    shown = ["".join(child.content for child in block.children) for block in blocks]
    assert shown == [*TEXTS[:2], *cells, *PAGE.notes]


def test_latex_has_no_command_but_its_own():
    page = Page("a\nb", [Grid("c", [["x", "1 ± 2"], [TEXTS[0], "[a]--*"]])], ["d\n\\end"])
    lines = list(as_latex(page))
    assert r"x & 1 $\pm$ 2 \\" in lines
    row = r"\textbackslash{}input\{/etc/x\} 50\% \& \$1\_a\textasciicircum{}b & {[}a{]}-{}-{*} \\"
    assert row in lines
    assert (lines[-4], lines[-1]) == (r"\caption{a b: c}", r"% d \end")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    opening, ending = r"\documentclass{article}\begin{document}", r"\end{document}"
    write(tmp_path / "t.tex", [opening, *as_latex(PAGE), ending])
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], cwd=tmp_path, check=True)


def test_text_holds_no_control_character():
    page = Page("a\x1b[2J", [Grid("c", [["x\ty", "z"], ["long\nname", "1"]])], [])
    lines = list(as_text(page))
    assert not re.search(r"[\0-\x1f]", "".join(lines))
    assert lines[3:5] == ["x y         z", "long name   1"]
