"""Outputs under commands that run at the same time, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file, new_folder
from tests.helpers import ROOT

HOLDER = """
with {}(Path("out")) as partial:
    (partial / "file" if partial.is_dir() else partial).write_text(sys.argv[1])
    print("writing", flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(code, *arguments):
    imports = "import sys; from pathlib import Path; from fairseq_mmvnmt.files import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", imports + code, *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


def contents():
    return {str(path): path.is_file() and path.read_text() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("writer", "left"),
    [("new_file", {"out": "first"}), ("new_folder", {"out": False, "out/file": "first"})],
)
def test_the_second_writer_waits_and_is_then_refused(writer, left):
    first = start(HOLDER.format(writer), "first")
    assert first.stdout.readline() == "writing\n"
    second = start(HOLDER.format(writer), "second")
    assert "waiting for another command" in second.stderr.readline()
    first.communicate("\n")
    assert "pass --overwrite" in second.communicate("\n")[1]
    assert contents() == left


def test_a_killed_writer_does_not_block_the_rerun():
    with start(HOLDER.format("new_file"), "first") as killed:
        killed.stdout.readline()
        killed.kill()
    with new_file(Path("out")) as partial:
        partial.write_text("second")
    assert Path("out").read_text() == "second"
    assert not list(Path().glob("*.lock"))


def test_writers_that_overwrite_take_turns():
    code = """
input()
for _ in range(100):
    with new_file(Path("count"), True) as partial:
        partial.write_text(str(int(Path("count").read_text()) + 1))
    copy_file(Path("source"), Path("copy"), overwrite=True)
"""
    Path("count").write_text("0")
    Path("source").write_text("weights")
    ranks = [start(code) for _ in range(4)]
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    for rank in ranks:
        errors = rank.communicate()[1]
        assert rank.returncode == 0, errors
    assert contents() == {"count": "400", "source": "weights", "copy": "weights"}


def test_two_splits_added_at_once_are_both_kept(corpus, data):
    shutil.copytree(data, "data")
    code = "from fairseq_mmvnmt.cli.main import main; sys.exit(main(sys.argv[1].split()))"
    line = "prepare -s en -t de --tokenized -o data --split {0}={1} --features {0}={1}.npy"
    runs = [start(code, line.format(name, corpus / "test")) for name in ("one", "two")]
    for run in runs:
        errors = run.communicate()[1]
        assert run.returncode == 0, errors
    assert {"one", "two"} < json.loads(Path("data/prepared.json").read_text())["splits"].keys()
    with h5py.File("data/images.h5") as file:
        assert {"rows.one", "rows.two"} < file.keys()
    assert not list(Path().rglob(".*"))


def fill(path, name, overwrite=False, fails=False):
    with new_folder(Path(path), overwrite) as partial:
        (partial / name).write_text(name)
        if fails:
            raise KeyboardInterrupt


def test_a_folder_is_replaced_whole_and_only_on_success():
    Path("out").mkdir()
    fill("out", "old")
    with pytest.raises(KeyboardInterrupt):
        fill("out", "new", overwrite=True, fails=True)
    assert contents() == {"out": False, "out/old": "old"}
    Path("link").symlink_to("out")
    fill("link", "new", overwrite=True)
    assert Path("link").is_symlink()
    assert contents() == {"link": False, "out": False, "out/new": "new"}


@pytest.mark.parametrize(("path", "message"), [("file", "not a folder"), (".", "working folder")])
def test_a_folder_replaces_neither_a_file_nor_the_working_folder(path, message):
    Path("file").write_text("mine")
    with pytest.raises(InputError, match=message):
        fill(path, "new", overwrite=True)
    assert contents() == {"file": "mine"}
