"""The README's and the manual's commands, as they are written there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fairseq_mmvnmt.cli.main import main
from tests.helpers import QUICK, ROOT, raw_corpus, write

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]
PASSED_ON = {"--optimizer", "--readout", "--dropout", "--sampled-softmax"}  # to fairseq-train


def block_under(heading):
    text = (ROOT / "README.md").read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    return re.search(r"```sh\n(.*?)```", text, re.DOTALL)[1]


def test_the_readmes_commands_train_translate_and_score(tmp_path):
    """On raw sentences, with a small model."""
    (tmp_path / "corpus").mkdir()
    for seed, (split, size) in enumerate({"train": 300, "valid": 20, "test": 30}.items()):
        for language, lines in zip(("en", "de"), raw_corpus(size, seed), strict=True):
            write(tmp_path / f"corpus/{split}.{language}", lines)
    script = block_under("Your own text")
    assert len(script.splitlines()) == 3
    script = script.replace("-o model", f"-o model --updates 150 {QUICK}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert re.search(rb"test.out +100.00", done.stdout)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_the_readmes_make_targets_exist():
    targets = re.findall(r"^make (\w+)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    planned = subprocess.check_output(["make", "--dry-run", *targets], cwd=ROOT, text=True)
    assert "mmvnmt demo" in planned
    assert "pytest" in planned


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_and_mmvnmt_options_exist(page, capsys):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    lines = re.findall(
        r"^mmvnmt ((?:features |rescore )?\w+)(.*)", text.replace("\\\n", ""), re.MULTILINE
    )
    for name, arguments in lines:
        with pytest.raises(SystemExit, match="0"):
            main([*name.split(), "--help"])
        known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
        known |= PASSED_ON if name == "train" else set()
        assert set(re.findall(r"--[\w-]+", arguments.partition("#")[0])) <= known
