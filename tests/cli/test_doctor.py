import re
import shutil
import sys

import h5py
import pytest
from fairseq import options
from fairseq_cli import preprocess

from tests.helpers import ROOT, command, mmvnmt, write


def test_a_sound_folder_passes_and_the_user_dir_is_printed(data, trained, capsys):
    assert mmvnmt(f"doctor {data} --path {trained('--arch mmvnmt')}") == 0
    printed = capsys.readouterr().out
    assert f"--user-dir {ROOT / 'fairseq_mmvnmt'}" in printed
    assert "valid: 27 sentences, 22 with an image" in printed
    assert "fits this folder" in printed


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def drop_a_line(path):
    path.write_bytes(path.read_bytes().split(b"\n", 1)[1])


def lose_both(path):
    path.unlink()
    path.with_suffix(".idx").unlink()


def poison(path):
    with h5py.File(path, "r+") as file:
        file["features"][3, 0] = float("nan")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("valid.en-de.de.bin", cut, "valid.en-de.de.bin is missing or cut off"),
        ("valid.en-de.de.idx", cut, "valid.en-de.de.bin is missing or cut off"),
        ("train.en-de.de.bin", lose_both, "train.en-de.de.bin and .idx are missing"),
        ("dict.de.txt", drop_a_line, "dict.de.txt is not the dictionary of"),
        ("test.images", drop_a_line, "test.images has 20 lines"),
        ("test.de", drop_a_line, "test.de has 20 lines"),
        ("images.h5", poison, "holds NaN"),
        ("images.h5", cut, "images.h5 cannot be read"),
        ("prepared.json", cut, "is damaged"),
    ],
)
def test_a_damaged_file_is_named(data, tmp_path, capsys, name, damage, message):
    damage(shutil.copytree(data, tmp_path / "data") / name)
    assert mmvnmt(f"doctor {tmp_path}/data") == 1
    assert message in capsys.readouterr().out


@pytest.mark.parametrize("layout", ["mmap", "lazy"])
def test_a_folder_from_fairseq_preprocess_is_looked_at(corpus, tmp_path, capsys, layout):
    shutil.copy(corpus / "train.en", tmp_path)
    german = (corpus / "train.de").read_text(encoding="utf-8").splitlines()
    write(tmp_path / "train.de", german[-1:] + german[:-1])
    line = (
        f"-s en -t de --trainpref {tmp_path}/train --dataset-impl {layout} --destdir {tmp_path}/d"
    )
    preprocess.main(options.get_preprocessing_parser().parse_args(line.split()))
    assert mmvnmt(f"doctor {tmp_path}/d") == 1
    assert "line 1 of the first seems to go with line 2" in capsys.readouterr().out


def test_every_required_library_is_tried(capsys):
    assert mmvnmt("doctor") == 0
    printed = capsys.readouterr().out
    listed = (
        (ROOT / "pyproject.toml").read_text().partition("dependencies = [")[2].partition("]")[0]
    )
    required = set(re.findall(r'"([\w-]+)', listed)) - {"fairseq-fixed"}
    if sys.version_info >= (3, 11):
        required.remove("tomli")
    assert "numpy" in required
    assert not [name for name in required if name.replace("-", "_") not in printed]


def test_a_setting_that_would_run_a_checkpoints_code_is_a_fault(monkeypatch, capsys):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert mmvnmt("doctor") == 1
    assert "Unset it" in capsys.readouterr().out


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the advice is for Python 3.11 and later")
def test_it_runs_when_the_libraries_do_not(tmp_path):
    for name in ("torch", "fairseq", "numpy", "sentencepiece", "timm"):
        (tmp_path / f"{name}.py").write_text("raise ValueError('mutable default')")
    done = command("mmvnmt doctor", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 1
    assert "pip install fairseq-fixed" in done.stdout
    assert "Traceback" not in done.stderr
