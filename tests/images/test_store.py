import h5py
import numpy as np
import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.splits import split_images
from fairseq_mmvnmt.images.store import ImageStore


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "images.h5", "w") as file:
        file["features"], file["names"] = np.arange(8.0).reshape(4, 2), list("abcd")
    return tmp_path / "images.h5"


def test_rows_come_in_the_order_asked_for_with_zeros_for_no_image(path):
    rows = np.array([3, -1, 0, 3])
    assert SentenceImages.of([ImageStore(path)], rows).read(2).tolist() == [
        [6, 7],
        [0, 0],
        [0, 1],
        [6, 7],
    ]


def test_nan_in_a_store_is_named_when_read(path):
    with h5py.File(path, "r+") as file:
        file["features"][2, 1] = np.nan
    with pytest.raises(InputError, match=r"images\.h5: row 2"):
        SentenceImages.of([ImageStore(path)], range(4)).read(2)


def newer(file, _):
    file.attrs["version"] = 3


def linked(file, other):
    del file["features"]
    file["features"] = h5py.ExternalLink(other, "features")


def external(file, other):
    del file["features"]
    file.create_dataset("features", (4, 2), "f4", external=[(other, 0, 32)])


def short_names(file, _):
    del file["names"]
    file["names"] = ["a"]


def repeated_name(file, _):
    file["names"][2] = "a"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (newer, "format version 3"),
        (linked, "of its own"),
        (external, "of its own"),
        (short_names, "needs 4 strings"),
        (repeated_name, "names 1 and 3 are both 'a'"),
    ],
)
def test_a_faulty_store_is_refused(path, tmp_path, change, message):
    (tmp_path / "other.h5").write_bytes(path.read_bytes())
    with h5py.File(path, "r+") as file:
        change(file, str(tmp_path / "other.h5"))
    with pytest.raises(InputError, match=message):
        _ = ImageStore(path).rows


@pytest.mark.parametrize("seed", range(20))
def test_shuffling_never_returns_a_shared_image_to_its_sentences(tmp_path, seed):
    which = np.r_[1, 2, np.random.default_rng(seed).integers(0, 3 + seed % 3, 20)]
    np.save(tmp_path / "test.npy", np.outer(which, [1.0, 2.0]))  # equal rows are one image
    images = split_images(tmp_path, tmp_path, {"test": 22})
    shuffled = images.shuffled(seed).read(2)[:, 0]
    assert ((shuffled == which) == (which == 0)).all()
    assert ((shuffled == 0) == (which == 0)).all()


def test_one_image_cannot_be_shuffled():
    with pytest.raises(InputError, match="two images or more"):
        SentenceImages.of([], [5, 5, -1]).shuffled(0)
