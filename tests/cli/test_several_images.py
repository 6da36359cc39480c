"""`translate` with `--image` repeated equals one run for each photograph."""

import numpy as np
import pytest

from fairseq_mmvnmt.cli import translate as command
from fairseq_mmvnmt.cli.main import main
from tests.helpers import mmvnmt, write_photos
from tests.photo_model import train_photo_model

LINES = "a red dog\n\na cat sits. a man runs.\n"


@pytest.fixture(scope="module")
def model(small_extractor, tmp_path_factory):
    folder = train_photo_model(tmp_path_factory.mktemp("photo_model"), small_extractor)
    return f"--path {folder} --extractor-weights {small_extractor[1]}"


@pytest.fixture
def run(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(write_photos(tmp_path, ["a.png", "b.png"]))
    monkeypatch.setattr(command, "CHUNK", 2)
    (tmp_path / "in").write_text(LINES)

    def run(options, *photos, status=0):
        images = [word for photo in photos for word in ("--image", photo)]
        capfd.readouterr()
        assert main([*f"translate {model} --beam 2 {options}".split(), *images]) == status
        printed = capfd.readouterr()
        return printed.err if status else [line.split("\t") for line in printed.out.splitlines()]

    return run


def test_each_sentence_has_a_line_for_each_photograph(run):
    photos = "a.png", "", "b.png"
    alone = {photo: run("-i in --nbest 1", photo) for photo in photos}
    assert len({rows[0][1] for rows in alone.values()}) == 3  # the scores tell them apart
    expected = [[str(n), photo, *alone[photo][n][1:]] for n in range(3) for photo in photos]
    found = run("-i in --nbest 1", *photos)
    assert [float(row.pop(2)) for row in found] == pytest.approx(
        [float(row.pop(2)) for row in expected], abs=2e-4
    )
    assert found == expected == run("-i in", *photos)
    assert [row[:2] for row in run("dog --samples 2", "a.png", "b.png")] == [
        ["0", photo] for photo in ("a.png", "a.png", "b.png", "b.png")
    ]


def test_lines_from_a_pipe_are_translated_alike(run, monkeypatch):
    expected = run("-i in", "a.png", "b.png")
    monkeypatch.setattr(command, "stdin_is_a_stream", lambda: True)
    monkeypatch.setattr(command, "arriving_lines", lambda _: ([x] for x in LINES.splitlines()))
    assert run("", "a.png", "b.png") == expected


def test_a_rerun_with_another_second_photograph_starts_again(run, monkeypatch, tmp_path, caplog):
    whole = command._Job._translations

    def interrupted(job, lines, images, first, progress):
        if first:
            raise KeyboardInterrupt
        return whole(job, lines, images, first, progress)

    for changed in (False, True):
        with monkeypatch.context() as patch:
            patch.setattr(command._Job, "_translations", interrupted)
            run("-i in -o out --overwrite", "a.png", "b.png", status=130)
        if changed:
            write_photos(tmp_path, ["b.png"])
        caplog.clear()
        run("-i in -o out --overwrite", "a.png", "b.png")
        assert ("resuming" in caplog.text) != changed
        rows = [line.split("\t") for line in (tmp_path / "out").read_text("utf-8").splitlines()]
        assert rows == run("-i in", "a.png", "b.png")


def test_no_line_names_a_photograph_that_was_not_read(run, model):
    assert "no photograph at c.png" in run("dog", "a.png", "c.png", status=1)
    np.save("rows.npy", np.ones((1, 6)))
    assert "has no names" in run("dog --image-features rows.npy", "a.png", "b.png", status=1)
    store = f"dog --image-features {model.split()[1]}/../images.h5"
    assert run(store, "a.png", "b.png") == run("dog", "a.png", "b.png")
    assert "no image named 'c.png'" in run(store, "a.png", "c.png", status=1)


def test_other_commands_refuse_a_second_image(capfd):
    with pytest.raises(SystemExit):
        mmvnmt("embed --path model --image a.png --image b.png -o out.npz dog")
    assert "--image is given twice" in capfd.readouterr().err
