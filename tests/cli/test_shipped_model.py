"""The model in `examples/multi30k/model`, as the README uses it."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import sacrebleu

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.cli.main import main
from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import ROOT

MODEL = ROOT / "examples/multi30k/model"
SHOWN = re.findall(r"^\$ mmvnmt (.*)\n(.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(timm=None, PIL=None, torchvision=None, transformers=None); "
    "from fairseq_mmvnmt.cli.main import main; sys.exit(main(sys.argv[1:]))"
)


def test_it_is_at_most_20_megabytes():
    assert 1e6 < sum(path.stat().st_size for path in MODEL.iterdir()) <= 20e6


def test_it_translates_text_with_no_extra_and_no_network(tmp_path):
    arguments, german = SHOWN[0]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    line = [sys.executable, "-c", WITHOUT_EXTRAS, *shlex.split(arguments)]
    printed = subprocess.check_output(line, cwd=ROOT, env=os.environ | offline, encoding="utf-8")
    assert printed.strip() == german


@pytest.mark.parametrize("example", [1, 2])
def test_the_photographs_give_what_the_readme_shows(real_data, example, capsys, monkeypatch):
    arguments, german = SHOWN[example]
    assert SHOWN[1][1] != SHOWN[2][1]
    monkeypatch.chdir(ROOT)
    assert main(shlex.split(arguments)) == 0
    assert capsys.readouterr().out.strip() == german


def test_short_cuts_keep_its_translations_of_real_sentences(real_data):
    sources, references = (
        list(read_lines(real_data / f"multi30k/raw/val.{language}.gz"))[:200]
        for language in ("en", "de")
    )
    quick, exact = (
        Translator.load(MODEL, device="cpu", exact=exact).translate(sources, beam=5)
        for exact in (False, True)
    )
    assert sum(a == b for a, b in zip(quick, exact, strict=True)) >= 190
    assert sacrebleu.corpus_bleu(quick, [references]).score > 37
