import json
import shutil

import pytest

from fairseq_mmvnmt.probing.contrastive_sets import read_contrastive_set
from tests.helpers import mmvnmt, write


@pytest.fixture
def commute(senses, tmp_path):
    (folder := tmp_path / "commute/en-de").mkdir(parents=True)
    for end, name in (("en", "src.en"), ("de", "correct.de"), ("images", "img.order")):
        shutil.copy(senses / f"data/test.{end}", folder / name)
    correct = (folder / "correct.de").read_text("utf-8").splitlines()
    write(folder / "incorrect.de", (correct[line ^ 1] for line in range(40)))
    return folder


@pytest.fixture
def run(senses, capsys):
    def run(folder, options="--json"):
        capsys.readouterr()
        model = f"--path {senses}/model --image-features {senses}/data/images.h5"
        status = mmvnmt(f"probe {model} --contrastive {folder} --beam 2 {options}")
        printed = capsys.readouterr()
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in options else printed.out

    return run


def test_the_photograph_decides_and_exchanged_ones_mislead(run, commute, senses, caplog):
    result = run(commute.parent)
    assert min(result[name]["value"] for name in ("accuracy", "follows")) > 0.8
    lines = result["lines"]
    for line in lines:
        assert line["complete"] or line["translation"] != line["correct"].replace(" .", ".")
        if line["reading"] == "correct":
            moved, _ = max(line["effects"], key=lambda word: word[1])
            assert moved in line["correct"].split()[-3:-1]  # the noun or its article
    names = [line["image"] for line in lines]
    exchanged = write(commute / "exchanged", (names[line ^ 1] for line in range(40)))
    misled = run(commute, f"--json --images {exchanged}")
    assert misled["contradicts"]["value"] == result["follows"]["value"]

    files = f"-i {commute}/src.en --target {commute}/correct.de --contrast {commute}/incorrect.de"
    images = f"--images {commute}/img.order --image-features {senses}/data/images.h5"
    assert mmvnmt(f"score --path {senses}/model {files} {images}") == 0
    assert f"accuracy: {result['accuracy']['value']:.1%}" in caplog.text


def test_without_the_image_the_accuracy_is_a_half_even_with_ties(run, commute):
    for name in ("correct.de", "incorrect.de"):
        lines = (commute / name).read_text("utf-8").splitlines()
        write(commute / name, ["ein mann ."] * 2 + lines[2:])
    result = run(commute, "--json --image-mode none")
    assert (result["accuracy"]["value"], result["ties"], result["balanced"]) == (0.5, 2, True)
    assert "correct translation   50.0% (" in run(commute, "--image-mode none")


def test_dejavus_layout_gives_the_same_lines_for_each_template(run, commute, tmp_path):
    for language, name, file in (
        ("en", "template{}.en", "src"),
        ("de", "template{}-1.de", "correct"),
    ):
        (folder := tmp_path / "dejavu/dataset/captions" / language).mkdir(parents=True)
        for template in (1, 2):
            shutil.copy(commute / f"{file}.{language}", folder / name.format(template))
    shutil.copy(commute / "img.order", tmp_path / "dejavu/dataset/index.txt")
    result = run(tmp_path / "dejavu")
    assert (result["lines"], result["photographs"]) == (run(commute)["lines"] * 2, 40)
    write(folder.parent / "en/template2.en", map(str, range(40)))
    assert "template2.en:1: DejaVu's layout has each sentence twice" in run(tmp_path / "dejavu")


def test_photographs_are_found_beside_the_language_folders(commute):
    (commute.parent / "images").mkdir()
    (commute.parent / "images/a.jpg").touch()
    found = read_contrastive_set(commute, "en", "de").photograph_folder("a.jpg")
    assert found == commute.parent / "images"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("img.order", lambda lines: [*lines[:-1], "lost.jpg"], "img.order:40: there is no image"),
        ("img.order", lambda lines: lines[1:], "img.order has 39 lines"),
        ("incorrect.de", lambda lines: lines[1:], "incorrect.de has 39 lines"),
        ("correct.de", lambda lines: ["", *lines[1:]], "correct.de:1: a contrastive set cannot"),
        ("correct.de", None, "correct.de, which the model's languages call for"),
        ("img.order", None, "is not a contrastive set for en-de"),
    ],
)
def test_a_faulty_set_is_refused(run, commute, name, change, message):
    lines = (commute / name).read_text("utf-8").splitlines()
    write(commute / name, change(lines)) if change else (commute / name).unlink()
    assert message in run(commute)
