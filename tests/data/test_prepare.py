import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from fairseq.data import indexed_dataset

from fairseq_mmvnmt.data.binarize import binarize
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from tests.helpers import EOS, batches, build, mmvnmt

PREPARE = "prepare -s en -t de -o data"
NAMED = "--features all.npy --feature-names all.txt"
ENGLISH = ["A dog's ball.", "Go", "Two  cats\tsit ", "A man\u2028runs\xa0▁ <unk>"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("a.en"), ENGLISH)
    write_lines(Path("a.de"), ["Der Ball.", "Los", "Zwei Katzen", "Ein Mann läuft"])
    write_lines(Path("a.list"), ["y.jpg", "", "missing.jpg", "y.jpg"])
    Path("b.en.gz").write_bytes(gzip.compress("Ωmega 😀\r\nA dog.".encode()))
    write_lines(Path("b.list"), ["x.jpg", "z.jpg#12"])
    write_lines(Path("all.txt"), ["x.jpg", "y.jpg", "z.jpg"])
    np.save("all.npy", np.array([[1, 1], [2, 2], [3, 3]], np.float16))
    np.save("b.npy", np.array([[7, 7], [8, 8]], np.float32))


def loaded(split, arch="mmvnmt"):
    """Each source sentence as training sees it, joined again, and its image's first number."""
    task, _, _ = build("data", f"--arch {arch}")
    batches(task, split)
    dataset = task.dataset(split)
    text = [task.src_dict.string(dataset.src[i], "sentencepiece") for i in range(len(dataset))]
    return text, dataset.images and dataset.images.arrays()["real"][:, 0].tolist()


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_text_comes_back_unchanged_with_shared_and_missing_images(caplog):
    assert mmvnmt(f"{PREPARE} --train a --images train=a.list {NAMED}") == 0
    assert loaded("train") == (ENGLISH, [2, 0, 0, 2])
    assert "train: 4 sentences, 2 with an image" in caplog.text
    with h5py.File("data/images.h5") as file:
        assert file["features"].shape == (3, 2)
        assert file["names"].asstr()[:].tolist() == ["x.jpg", "y.jpg", "z.jpg"]


def test_splits_can_be_added_with_old_features_or_new_ones():
    assert mmvnmt(f"{PREPARE} --train a --images train=a.list {NAMED}") == 0
    dictionary = Path("data/dict.de.txt").read_bytes()
    assert mmvnmt(f"{PREPARE} --test b --images test=b.list") == 0
    assert mmvnmt(f"{PREPARE} --split more=b --features more=b.npy") == 0
    assert loaded("test") == (["Ωmega 😀", "A dog."], [1, 3])
    assert loaded("more")[1] == [7, 8]
    assert loaded("train") == (ENGLISH, [2, 0, 0, 2])
    assert Path("data/dict.de.txt").read_bytes() == dictionary


@pytest.mark.parametrize(
    "images",
    [
        f"--images train=a.list {NAMED}",
        "--features train=rows.npy",
        "--features train=rows.npy --images train=a.list",
        "--features rows.h5",
    ],
)
def test_empty_and_long_training_pairs_are_dropped_with_their_images(images, caplog):
    write_lines(Path("a.en"), ["one", "\u3000", "three", "a " * 1023 + "a", "a " * 1022 + "a", "6"])
    write_lines(Path("a.de"), ["", "zwei", "drei", "vier", "fünf", "sechs"])
    write_lines(Path("a.list"), ["x.jpg", "x.jpg", "z.jpg", "x.jpg", "", "y.jpg"])
    np.save("rows.npy", np.array([[1, 1], [1, 1], [3, 3], [1, 1], [0, 0], [2, 2]], np.float32))
    assert mmvnmt("features import rows.npy --split train -o rows.h5") == 0
    assert mmvnmt(f"{PREPARE} --train a {images}") == 0
    assert loaded("train") == (["three", "a " * 1022 + "a", "6"], [3, 0, 2])
    assert list(read_lines(Path("data/train.de"))) == ["drei", "fünf", "sechs"]
    with h5py.File("data/images.h5") as file:
        assert file["features"][:, 0][file["rows.train"][::2]].tolist() == [3, 2]
    assert "dropped 2 of 6 pairs with an empty side (lines 1, 2)" in caplog.text
    assert "dropped 1 of 6 pairs with a side of over 1,024 subwords (line 4)" in caplog.text
    assert mmvnmt("doctor data") == 0


@pytest.mark.parametrize("pieces", [300, 70_000])
def test_the_binary_files_are_those_that_fairseq_writes(pieces):
    sentences = [[5, pieces - 1, 7], [], [9]]
    subwords = SimpleNamespace(pieces=range(pieces), encode=lambda lines: lines)
    binarize(sentences, subwords, Path("ours"))
    builder = indexed_dataset.make_builder("theirs.bin", "mmap", pieces)
    for sentence in sentences:
        builder.add_item(torch.tensor([*sentence, EOS]))
    builder.finalize("theirs.idx")
    for end in ("bin", "idx"):
        assert Path(f"ours.{end}").read_bytes() == Path(f"theirs.{end}").read_bytes()


def test_an_images_name_matches_however_its_accents_are_written():
    write_lines(Path("all.txt"), ["x.jpg", "cafe\u0301.jpg", "\xfcber.jpg"])
    write_lines(Path("a.list"), ["caf\xe9.jpg", "u\u0308ber.jpg#1", "x.jpg", "\xe9.jpg"])
    assert mmvnmt(f"{PREPARE} --train a --images train=a.list {NAMED}") == 0
    assert loaded("train")[1] == [2, 3, 1, 0]


def test_a_store_can_be_the_features_of_another_folder():
    assert mmvnmt(f"prepare -s en -t de -o first --train a --images train=a.list {NAMED}") == 0
    assert mmvnmt(f"{PREPARE} --train a --images train=a.list --features first/images.h5") == 0
    assert loaded("train")[1] == [2, 0, 0, 2]


def test_tokenising_is_applied_and_recorded():
    assert mmvnmt(f"{PREPARE} --train a --tokenize") == 0
    assert loaded("train", "cgru")[0][:3] == ["a dog &apos;s ball .", "go", "two cats sit"]
    assert next(read_lines(Path("data/train.de"))) == "der ball ."
    assert json.loads(Path("data/prepared.json").read_bytes())["tokenized"] is True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--train b", "b.de does not exist"),
        ("--train blank", "Every line of the training text is empty"),
        ("--test a", "needs --train"),
        ("--train a --valid short", "short.en has 4 lines but short.de has 1 lines"),
        (f"--train a --images train=b.list {NAMED}", "4 sentences but b.list has 2 lines"),
        ("--train a --images train=a.list", "no features"),
        (f"--train a --images train=a.de {NAMED}", "None of the images in a.de"),
        (f"--train a --images dev=a.list {NAMED}", "images for 'dev'"),
        ("--train a --features train=b.npy", "4 sentences but b.npy has 2 rows"),
        ("--train a --images train=a.list --features all.npy", "--feature-names"),
        ("--train a --images train=a.list --features all.npy --feature-names b.list", "2 names"),
        ("--train a --features train=nan.npy", "nan.npy: row 0"),
        ("--train a --features train=eye.npy --images train=a.list", "share the image 'y.jpg'"),
        ("--train a --features train=eye.npy --test b --features test=b.npy", "2 wide"),
        ("--train a --split ../x=a", "cannot name a split"),
        ("--train a --vocab-size 5", "too small"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(options, message, capsys):
    write_lines(Path("short.en"), ENGLISH)
    write_lines(Path("short.de"), ["eins"])
    for language in ("en", "de"):
        write_lines(Path(f"blank.{language}"), ["", " "])
    np.save("nan.npy", np.full((4, 2), np.nan))
    np.save("eye.npy", np.eye(4))
    before = snapshot()
    assert mmvnmt(f"{PREPARE} {options}") == 1
    assert message in capsys.readouterr().err
    assert snapshot() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--train a --tokenized", "already has train"),
        ("--test b", "holds tokenised text"),
        ("--test b --tokenized --extractor vgg --images test=b.list", "cannot mix"),
        ("--test b --tokenized --images test=b.list --features test=b.npy", "another vector"),
    ],
)
def test_a_refused_addition_leaves_the_folder_as_it_was(options, message, capsys):
    first = f"--train a --tokenized --images train=a.list {NAMED} --extractor resnet"
    assert mmvnmt(f"{PREPARE} {first}") == 0
    before = snapshot()
    assert mmvnmt(f"{PREPARE} {options}") == 1
    assert message in capsys.readouterr().err
    assert snapshot() == before


def test_someone_elses_folder_is_never_written_to(capsys):
    assert mmvnmt("prepare -s en -t de --train a -o .") == 1
    assert "did not make it" in capsys.readouterr().err
