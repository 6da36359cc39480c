"""Patches, from photographs and from others' files, into a store and out of it."""

import h5py
import numpy as np
import pytest
import timm
import torch
from PIL import Image

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.foreign import pooling
from fairseq_mmvnmt.images.store import ImageStore
from tests.helpers import mmvnmt, stored, write, write_photos

NAMES = [f"{i}.png" for i in range(5)]
GRID = np.random.default_rng(0).random((5, 7, 4, 4), np.float32)
PATCHES = GRID.reshape(5, 7, 16).transpose(0, 2, 1).copy()
QUARTERS = np.stack(
    [GRID[:, :, y : y + 2, x : x + 2].mean((2, 3)) for y in (0, 2) for x in (0, 2)], 1
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pooling, "_BLOCK_VALUES", 250)
    write("list", NAMES)


def stored_patches(path):
    with h5py.File(path) as file:
        assert file["patches"].dtype == np.float16
        return file["patches"][:]


@pytest.mark.parametrize("model", ["test_resnet", "test_vit", "test_mambaout"])
def test_extracted_patches_are_timms_own_last_feature_map(model, tmp_path):
    """A CNN, a ViT with a class token, and a network that has its width last."""
    torch.manual_seed(0)
    network = timm.create_model(model).eval()
    torch.save(network.state_dict(), "weights.pth")
    write_photos(tmp_path, NAMES)
    line = f"features extract list --model {model} --weights weights.pth --batch-size 2"
    for name, more in {"plain": "", "whole": "--patches", "one": "--grid 1"}.items():
        assert mmvnmt(f"{line} -o {name}.h5 {more}") == 0

    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    pixels = torch.stack([transform(Image.open(name)) for name in NAMES])
    with torch.no_grad():
        _, (maps,) = network.forward_intermediates(pixels, 1, norm=True, output_fmt="NCHW")
    close = {"atol": 2e-3, "rtol": 2e-3}
    np.testing.assert_allclose(stored_patches("whole.h5"), maps.flatten(2).mT, **close)
    np.testing.assert_allclose(stored_patches("one.h5")[:, 0], maps.mean((2, 3)), **close)
    np.testing.assert_equal(stored("whole.h5"), stored("plain.h5"))
    assert ImageStore(tmp_path / "plain.h5").patches is None


def test_a_stopped_run_goes_on_with_patches_and_never_mixes_grids(
    small_extractor, tmp_path, caplog, capsys
):
    name, weights = small_extractor
    line = f"features extract list --model {name} --weights {weights} --batch-size 2 -o"
    write_photos(tmp_path, NAMES)
    assert mmvnmt(f"{line} afresh.h5 --grid 2") == 0
    good = (tmp_path / "3.png").read_bytes()
    (tmp_path / "3.png").write_bytes(good[:99])
    assert mmvnmt(f"{line} same.h5 --grid 2") == mmvnmt(f"{line} other.h5 --grid 3") == 1
    (tmp_path / "3.png").write_bytes(good)
    for output in ("same.h5", "other.h5"):
        caplog.clear()
        assert mmvnmt(f"{line} {output} --grid 2") == 0
        assert ("resuming: 3 of 5" in caplog.text) == (output == "same.h5")
        np.testing.assert_allclose(stored_patches(output), stored_patches("afresh.h5"), atol=2e-3)
    assert mmvnmt(f"{line} finer.h5 --grid 6") == 1
    assert "grid of 5 by 5, too few for 6 by 6" in capsys.readouterr().err


def with_class_token(path):
    torch.save(torch.from_numpy(np.concatenate([np.ones((5, 1, 7), "f4"), PATCHES], 1)), path)


def one_file_each(path):
    path.mkdir()
    for name, grid in zip(NAMES, GRID, strict=True):
        np.save(path / f"{name}.npy", grid)


FILES = {
    "res4frelu.npy": lambda path: np.save(path, GRID),
    "channels_last.npy": lambda path: np.save(path, GRID.transpose(0, 2, 3, 1)),
    "vit.pth": with_class_token,
    "folder": one_file_each,
}


@pytest.mark.parametrize("name", FILES)
def test_imported_patches_run_row_by_row_and_pool_to_quarters(name, tmp_path, capsys):
    FILES[name](tmp_path / name)
    assert mmvnmt(f"features import {name} --images list --patches -o whole.h5") == 0
    assert mmvnmt(f"features import {name} --images list --grid 2 -o small.h5") == 0
    whole = stored_patches("whole.h5")
    assert whole.shape[1] == 16 + (name == "vit.pth")
    np.testing.assert_allclose(whole[:, -16:], PATCHES, atol=1e-3)
    np.testing.assert_allclose(stored_patches("small.h5"), QUARTERS, atol=1e-3)
    np.testing.assert_allclose(list(stored("small.h5").values()), whole.mean(1), atol=2e-3)
    assert mmvnmt("features info small.h5") == 0
    assert "patches: 4 an image, 7 wide (float16)" in capsys.readouterr().out


def test_an_image_in_two_files_keeps_its_patches_once():
    np.save("a.npy", GRID[[0, 1, 0]])
    np.save("b.npy", GRID[[2, 1, 3]])
    assert mmvnmt("features import a.npy b.npy --split a --split b --patches -o out.h5") == 0
    np.testing.assert_allclose(stored_patches("out.h5"), PATCHES[:4], atol=1e-3)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (GRID[:, :, 0, 0], "--patches", "no patches to keep"),
        (PATCHES[:, :12], "--layout npd --grid 2", "12 patches, which are no square grid"),
        (GRID.reshape(5, 7, 2, 8), "--layout ndhw --grid 2", "[2, 8], which are no square grid"),
        (GRID * 1e6, "--patches", "row 0 (counting from 0) holds a number too large for float16"),
    ],
)
def test_what_cannot_be_patches_is_refused(array, options, message, tmp_path, capsys):
    np.save("given.npy", array)
    assert mmvnmt(f"features import given.npy --images list {options} -o out.h5") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.h5").exists()


@pytest.mark.parametrize(
    ("patches", "message"),
    [
        (PATCHES[:4], r"shape \(5, patches, width\)"),
        (GRID, r"shape \(5, patches, width\)"),
        (h5py.ExternalLink("other.h5", "patches"), "'patches' of its own"),
    ],
)
def test_a_store_with_faulty_patches_is_refused(patches, message, tmp_path):
    with h5py.File("images.h5", "w") as file:
        file["features"], file["names"], file["patches"] = PATCHES[:, 0], NAMES, patches
    with pytest.raises(InputError, match=message):
        ImageStore(tmp_path / "images.h5")
