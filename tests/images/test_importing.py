"""Each format is written by the library that its authors used."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io
import tables
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from fairseq_mmvnmt.images.foreign import pooling
from tests.helpers import command, mmvnmt, stored, write_corpus

NAMES = [f"{i}.jpg" for i in range(5)]
GRID = np.random.default_rng(0).random((5, 7, 3, 3), np.float32)
VECTORS = GRID.mean((2, 3))
PATCHES = GRID.reshape(5, 7, 9).transpose(0, 2, 1).copy()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Imports, in blocks of a row or two, and returns the store or the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pooling, "_BLOCK_VALUES", 16)
    (tmp_path / "list").write_text("\n".join(NAMES))

    def run(arguments):
        if mmvnmt(f"features import {arguments} -o out.h5 --overwrite") == 0:
            return stored("out.h5")
        return capsys.readouterr().err

    return run


def matlab_73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("feats", data=array, compression="gzip")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def pytables(path, array):
    with tables.open_file(path, "w", filters=tables.Filters(5, "blosc")) as file:
        file.create_earray("/", "global_feats", obj=array)
        file.create_earray("/", "local_feats", obj=GRID.reshape(5, -1))


def matlab_5(path, array, **options):
    scipy.io.savemat(path, {"note": "text", "x": np.eye(2), "feats": array}, **options)


FORMATS = {
    "avgpool.npy": lambda path: np.save(path, VECTORS.astype("f2")),
    "fc7.npy": lambda path: np.save(path, np.asfortranarray(VECTORS.astype(">f8"))),
    "transposed.npy": lambda path: np.save(path, VECTORS.T.copy()),
    "res4frelu.npy": lambda path: np.save(path, GRID.astype("f2")),
    "channels_last.npy": lambda path: np.save(path, GRID.transpose(0, 2, 3, 1).copy()),
    "unsqueezed.npy": lambda path: np.save(path, VECTORS[:, :, None, None]),
    "pool5.mat": lambda path: matlab_73(path, VECTORS),
    "pool5_on_its_side.mat": lambda path: matlab_73(path, VECTORS.T),
    "vgg_feats.mat": lambda path: matlab_5(path, VECTORS.T),
    "compressed.mat": lambda path: matlab_5(path, VECTORS.T.astype("f8"), do_compression=True),
    "cnn_features.hdf5": lambda path: pytables(path, VECTORS),
    "train.pth": lambda path: torch.save(torch.tensor(PATCHES), path),
    "view.pth": lambda path: torch.save(torch.tensor(np.r_[PATCHES * 0, PATCHES])[5:], path),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_vectors(run, name, tmp_path):
    FORMATS[name](name)
    found = run(f"{name} --images list")
    assert list(found) == NAMES
    np.testing.assert_allclose(list(found.values()), VECTORS, atol=1e-3)
    assert {path.name for path in tmp_path.iterdir()} == {name, "list", "out.h5"}


@pytest.mark.parametrize("name", FORMATS)
def test_a_short_list_or_a_cut_off_file_is_named(run, name, tmp_path):
    FORMATS[name](name)
    (tmp_path / "short").write_text("\n".join(NAMES[:4]))
    assert f"has 4 lines but {name}" in run(f"{name} --images short")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    assert name in run(f"{name} --images list")
    assert not (tmp_path / "out.h5").exists()


def test_blosc_is_read_in_a_process_that_has_no_pytables(tmp_path):
    wide = np.tile(VECTORS, 100)
    pytables(tmp_path / "a.hdf5", wide)
    done = command("mmvnmt features import a.hdf5 --split test -o out.h5", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(list(stored(tmp_path / "out.h5").values()), wide)


def test_a_folder_with_a_file_for_each_image(run, tmp_path):
    (tmp_path / "clip").mkdir()
    for i, vector in enumerate(VECTORS):
        np.save(f"clip/{i}.jpg.npy" if i % 2 else f"clip/{i}.npy", vector[None] if i else vector)
    found = run("clip --images list")
    assert list(found) == NAMES
    np.testing.assert_array_equal(list(found.values()), VECTORS)
    np.save("clip/4.npy", np.ones(3))
    assert "4.npy is 3 wide" in run("clip")


def test_an_ambiguous_layout_is_never_guessed(run):
    np.save("square.npy", VECTORS[:, :5])
    assert "--layout nd or --layout dn" in run("square.npy --images list")
    np.testing.assert_array_equal(
        run("square.npy --images list --layout dn")["1.jpg"], VECTORS[:, 1]
    )
    np.save("patches.npy", PATCHES)
    assert "--layout npd or --layout ndp" in run("patches.npy --images list")
    first = run("patches.npy --images list --layout npd --pool first")
    np.testing.assert_array_equal(list(first.values()), PATCHES[:, 0])
    with open("padded", "w") as padded:
        padded.write("\n".join(NAMES) + "\n" * (1 + VECTORS.shape[1] - len(NAMES)))
    np.save("wide.npy", VECTORS)
    assert "padded ends with empty lines" in run("wide.npy --images padded")
    matlab_5("no_list.mat", VECTORS.T)
    assert "ambiguous" in run("no_list.mat --split train")


@pytest.mark.parametrize(
    ("numbers", "option", "expected"),
    [
        ("5\n\n1\n", "", [4, -1, 0]),
        ("0\n3\n", "", [0, 3]),
        ("2\n3\n", "--first-row 1", [1, 2]),
        ("2\n3\n", "", "from 0 or from 1"),
        ("0\n5\n", "", "rows:2: no such row"),
        ("1\n0\n", "--first-row 1", "rows:2: no such row"),
        ("1\n2.5\n", "", "rows:2: expected a row number"),
    ],
)
def test_row_numbers_count_from_where_they_must(run, tmp_path, numbers, option, expected):
    np.save("all.npy", VECTORS)
    (tmp_path / "rows").write_text(numbers)
    result = run(f"all.npy --rows test=rows {option}")
    if isinstance(expected, str):
        assert expected in result
    else:
        with h5py.File("out.h5") as file:
            assert file["rows.test"][:].tolist() == expected


def test_lines_may_share_an_image_if_their_rows_agree(run, tmp_path):
    (tmp_path / "coco").write_text("a.jpg#1\nb.jpg#2\n\na.jpg#3\n")
    np.save("same.npy", VECTORS[[0, 1, 2, 0]])
    assert list(run("same.npy --images coco")) == ["a.jpg", "b.jpg"]
    np.save("other.npy", VECTORS[:4])
    assert "Lines 1 and 4" in run("other.npy --images coco")


def test_imported_splits_reach_a_data_folder(run, tmp_path, capsys):
    write_corpus(tmp_path / "text", {"train": 5, "valid": 2})
    np.save("a.npy", VECTORS)
    np.save("b.npy", VECTORS[:2] + 1)
    run("a.npy b.npy --split train --split valid --extractor resnet50")
    line = "prepare -s en -t de --train text/train --valid text/valid --features out.h5 -o data"
    assert mmvnmt(line) == 0
    with h5py.File("data/images.h5") as file:
        np.testing.assert_array_equal(file["features"][file["rows.valid"][:]], VECTORS[:2] + 1)
    assert mmvnmt("features info data/images.h5") == mmvnmt("features info a.npy") == 0
    printed = capsys.readouterr().out
    for fact in ("images: 7", "extractor: resnet50.tv_in1k", "valid: 2 sentences", "(5, 7)"):
        assert fact in printed


def test_no_file_runs_code_or_reads_another(run):
    np.save("objects.npy", np.array([{}] * 5), allow_pickle=True)
    assert "not a whole .npy array of numbers" in run("objects.npy --images list")
    torch.save(print, "function.pth")
    assert "not one whole tensor" in run("function.pth --images list")
    matlab_73("target.mat", VECTORS)
    with h5py.File("link.h5", "w") as file:
        file["feats"] = h5py.ExternalLink("target.mat", "feats")
    assert "holds no array" in run("link.h5 --images list")


def test_nan_is_refused(run):
    np.save("nan.npy", np.where(np.arange(5)[:, None] == 3, np.nan, VECTORS))
    assert "row 3" in run("nan.npy --images list")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of peak memory")
def test_a_large_file_is_never_held_in_memory(tmp_path):
    grids = np.lib.format.open_memmap(tmp_path / "big.npy", "w+", "f4", (1000, 1024, 14, 14))
    grids[:, 0, 0, 0] = np.arange(1000)
    grids.flush()
    code = (
        "from fairseq_mmvnmt.cli.main import main;"
        "assert main('features import big.npy --split train -o out.h5'.split()) == 0;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    kilobytes = int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert kilobytes < 300_000  # the file has 800,000


@pytest.mark.skipif(sys.platform != "linux", reason="needs files with holes")
def test_a_tensor_larger_than_any_memory_is_opened(tmp_path, capsys):
    with FakeTensorMode():
        patches = torch.empty(290_000, 577, 768)
    with torch.serialization.skip_data(materialize_fake_tensors=True):  # a file of holes
        torch.save(patches, tmp_path / "train.pth")
    assert mmvnmt(f"features info {tmp_path}/train.pth") == 0
    (tmp_path / "train.pth").unlink()
    assert "float32 of shape (290000, 577, 768)" in capsys.readouterr().out


def test_in_a_split_equal_rows_are_one_image_and_zeros_none(run):
    np.save("test.npy", VECTORS[[0, 1, 0, 2]] * [[1], [1], [1], [0]])
    assert len(run("test.npy --split test")) == 2
    with h5py.File("out.h5") as file:
        assert file["rows.test"][:].tolist() == [0, 1, 0, -1]
