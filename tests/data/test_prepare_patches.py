"""A store with patches may be huge, so a data folder shares it and a batch reads little of it."""

import hashlib
import os
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

from fairseq_mmvnmt.hashes import Hashes
from fairseq_mmvnmt.images.source import ImageSource
from tests.helpers import build, mmvnmt, write, write_corpus

PREPARE = "prepare -s en -t de --tokenized --accept-corpus -o data"
TRAIN = "--train train --images train=train.list --features a.h5"
TEST = "--test test --images test=test.list"


@pytest.fixture(autouse=True)
def in_a_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(write_corpus(tmp_path, {"train": 4, "test": 2}))
    write("train.list", [2, "", 0, 2])
    write("test.list", [3, 1])


def write_store(path, images, patches=2):
    """Every number of an image is its name."""
    numbers = np.array(images, np.float16)[:, None]
    with h5py.File(path, "w") as file:
        file["names"], file["features"] = list(map(str, images)), numbers.repeat(3, 1)
        if patches:
            file["patches"] = np.tile(numbers[:, None], (1, patches, 5))


def patches_of_both_splits():
    found = ImageSource(data=Path("data")).of_splits({"train": 4, "test": 2})
    return found.read(2, 5).mean((1, 2)).tolist()


@pytest.mark.parametrize("again", ["", "--features a.h5"])
def test_the_folder_shares_the_store_and_outlives_it(again):
    write_store("a.h5", [3, 2, 1, 0])
    assert mmvnmt(f"{PREPARE} {TRAIN}") == mmvnmt(f"{PREPARE} {TEST} {again}") == 0
    assert Path("data/images.h5").samefile("a.h5")
    os.remove("a.h5")
    assert patches_of_both_splits() == [2, 0, 0, 2, 3, 1]


def test_it_is_copied_where_it_cannot_be_linked():
    write_store("a.h5", [0, 1, 2, 3])
    with mock.patch("os.link", side_effect=OSError):
        assert mmvnmt(f"{PREPARE} {TRAIN} {TEST}") == 0
    assert not Path("data/images.h5").samefile("a.h5")
    assert patches_of_both_splits() == [2, 0, 0, 2, 3, 1]


def test_another_store_is_merged_in_only_with_the_same_patches_and_the_first_stays(capsys):
    write_store("a.h5", [0, 1, 2])
    before = Path("a.h5").read_bytes()
    assert mmvnmt(f"{PREPARE} {TRAIN}") == 0
    for patches, message in ((0, "b.h5 has no patches"), (4, "b.h5 has patches of shape (4, 5)")):
        write_store("b.h5", [1, 3], patches)
        assert mmvnmt(f"{PREPARE} {TEST} --features b.h5") == 1
        assert message in capsys.readouterr().err
    write_store("b.h5", [1, 3])
    assert mmvnmt(f"{PREPARE} {TEST} --features b.h5") == 0
    assert patches_of_both_splits() == [2, 0, 0, 2, 3, 1]
    assert Path("a.h5").read_bytes() == before


def test_stores_are_told_apart_without_reading_their_patches():
    identities = []
    for images, patches in (([0, 1], 2), ([0, 1], 2), ([0, 1], 4), ([1, 0], 2)):
        write_store("a.h5", images, patches)
        with mock.patch("fairseq_mmvnmt.hashes.sha256", side_effect=AssertionError):
            identities.append(Hashes().of(Path("a.h5")))
    assert [identities.index(one) for one in identities] == [0, 0, 2, 3]
    Path("other.h5").write_bytes(b"no store")
    assert Hashes().of(Path("other.h5")) == hashlib.sha256(b"no store").hexdigest()


@pytest.mark.skipif(sys.platform != "linux", reason="needs files with holes")
def test_a_batch_from_50_gigabytes_reads_its_own_rows():
    with h5py.File("a.h5", "w") as file:
        file["names"], file["features"] = list(map(str, range(5700))), np.ones((5700, 1))
        patches = file.create_dataset("patches", (5700, 577, 7680), "f2")
        patches[7, 0, 0], patches[5699, 0, 0] = 7, 9
    write("train.list", [5699, "", 7, 5699])
    assert mmvnmt(f"{PREPARE} {TRAIN}") == 0
    task, *_ = build("data", "--arch cgru_selective_attention --patch-attention-dim 1")
    task.load_dataset("train")
    dataset = task.dataset("train")
    tracemalloc.start()
    batch = dataset.collater([dataset[i] for i in range(4)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for path in ("a.h5", "data/images.h5"):
        os.remove(path)
    read = batch["net_input"]["images"]["real_patches"]
    assert read[batch["id"].argsort(), 0, 0].tolist() == [9, 0, 7, 9]
    assert peak < 3 * read.nbytes
