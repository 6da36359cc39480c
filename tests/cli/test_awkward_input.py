"""Line i of the output belongs to line i of the input, whatever the lines and paths hold."""

import shutil
from dataclasses import replace

import pytest
import torch

from fairseq_mmvnmt.cli.main import main
from fairseq_mmvnmt.data.folder import FolderRecord
from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import TASK, fairseq, hypotheses, mmvnmt, write

LINES = [
    "a dog",
    "",
    "a\u2028cat",
    "red\rball",
    "man ||| sits",
    "on\tgrass",
    "犬 🐕",
    "  ",
    "H-0\t-1\tx",
    "a cat",
]


@pytest.fixture
def folder(tmp_path):
    (found := tmp_path / "a földer 犬").mkdir()
    return found


def test_translate_and_score_keep_every_line_in_its_place(data, trained, folder):
    model = ["--data", shutil.copytree(data, folder / "da ta"), "--tokenized"]
    model += ["--path", shutil.copy(trained("--arch cgru"), folder / "mo del.pt")]

    def run(program, lines, *more):
        files = ["-i", write(folder / "in", lines), "-o", folder / "out", "--overwrite"]
        assert main([program, *map(str, [*model, *files, *more])]) == 0
        return list(read_lines(folder / "out"))

    assert run("translate", LINES) == run("translate", LINES[::-1])[::-1]
    targets = [line.removeprefix("H-0\t-1") for line in LINES]  # which would be fairseq's output
    together = run("score", LINES, "--target", write(folder / "target", targets))
    assert len(together) == len(LINES)
    assert together[-1] == run("score", LINES[-1:], "--target", folder / "in")[0]


def test_generate_and_rescore_keep_every_line_in_its_place(data, trained, tmp_path, capsys):
    folder = shutil.copytree(data, tmp_path / "data")
    replace(FolderRecord.read(folder), tokenized=False).write(folder)  # so the lines stay odd
    for language in ("en", "de"):
        write(tmp_path / f"odd.{language}", LINES)
    assert mmvnmt(f"prepare -s en -t de --split odd={tmp_path}/odd -o {folder}") == 0
    options = f"--gen-subset odd --path {trained('--arch cgru')} --post-process sentencepiece"
    output = fairseq("generate", f"{folder} {TASK} --cpu --score-reference {options}")
    listed = write(tmp_path / "list", [output])
    assert len(hypotheses(output)) == len(LINES)
    assert mmvnmt(f"rescore apply --nbest {listed} --source {tmp_path}/odd.en") == 0
    assert capsys.readouterr().out.split("\n")[:-1] == LINES


def test_a_sentence_over_the_limit_is_refused_with_nothing_printed(data, trained, tmp_path, capsys):
    source = write(tmp_path / "in", ["a dog", "a " * 2000])
    assert mmvnmt(f"translate --data {data} --path {trained('--arch cgru')} -i {source}") == 1
    printed = capsys.readouterr()
    assert (printed.out, "the limit is 1,024" in printed.err) == ("", True)


def test_nan_in_a_model_is_an_error(data, trained, translate, tmp_path, capsys):
    state = torch.load(trained("--arch cgru"))
    state["model"]["network.backbone.decoder.energy"][0] = float("nan")
    torch.save(state, tmp_path / "nan.pt")
    for line in ("translate a", f"score a --target {write(tmp_path / 'target', 'b')}"):
        assert mmvnmt(f"{line} --data {data} --path {tmp_path}/nan.pt") == 1
        printed = capsys.readouterr()
        assert (printed.out, "NaN" in printed.err) == ("", True)


def test_adding_a_split_never_replaces_its_own_input(data, tmp_path, capsys):
    folder = shutil.copytree(data, tmp_path / "data")
    source = write(folder / "new.en", ["A Dog."])
    assert mmvnmt(f"prepare -s en -t de --tokenize --split new={folder}/new -o {folder}") == 1
    assert "would be replaced" in capsys.readouterr().err
    assert source.read_text() == "A Dog.\n"


def test_what_a_killed_prepare_left_does_not_block_the_rerun(corpus, tmp_path):
    (tmp_path / ".partial-abc/folder").mkdir(parents=True)
    assert mmvnmt(f"prepare -s en -t de --train {corpus}/train -o {tmp_path}") == 0
    assert (tmp_path / "prepared.json").exists()
