import numpy as np
import pytest
from PIL import Image, ImageOps

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.photos import find_photos, read_photo
from tests.helpers import write_photos


@pytest.fixture
def picture(tmp_path):
    return Image.open(write_photos(tmp_path, ["plain.png"]) / "plain.png")


def assert_shows(path, expected, tolerance=0):
    difference = np.asarray(read_photo(path), float) - np.asarray(expected.convert("RGB"))
    assert np.abs(difference).mean() <= tolerance


def test_grey_and_cmyk_become_rgb(picture, tmp_path):
    picture.convert("L").save(tmp_path / "grey.png")
    assert_shows(tmp_path / "grey.png", picture.convert("L"))
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=100)
    assert_shows(tmp_path / "cmyk.jpg", picture, 1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(picture, tmp_path, suffix):
    grey = picture.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    assert_shows(tmp_path / f"deep.{suffix}", grey)


def test_what_is_transparent_is_white(picture, tmp_path):
    pixels = np.array(picture.convert("RGBA"))
    pixels[:20, :, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "alpha.png")
    pixels[:20] = 255
    assert_shows(tmp_path / "alpha.png", Image.fromarray(pixels))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_photograph_is_set_upright(picture, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture.save(path := tmp_path / f"turned.{suffix}", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    assert upright.size == ((50, 40) if orientation < 5 else (40, 50))
    assert_shows(path, upright)


def test_a_cut_off_or_oversized_photograph_is_named(picture, tmp_path):
    picture.save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-200])
    (tmp_path / "text.jpg").write_text("<html>")
    Image.new("1", (12000, 11000)).save(tmp_path / "large.png")
    Image.new("1", (20000, 20000)).save(tmp_path / "huge.png")
    Image.new("1", (20000, 1)).save(tmp_path / "strip.png")
    for name in ("cut.jpg", "text.jpg", "large.png", "huge.png", "strip.png", "missing.jpg"):
        with pytest.raises(InputError, match=name):
            read_photo(tmp_path / name)


def test_names_are_relative_paths_from_a_folder_or_a_list(tmp_path):
    write_photos(tmp_path, ["b.JPG", "sub dir/ä.png", ".cache/c.png", "._b.jpg"])
    (tmp_path / "list.txt").write_bytes("\ufeffb.JPG#12\r\n\r\nsub dir/ä.png\r\nb.JPG".encode())
    expected = {name: tmp_path / name for name in ("b.JPG", "sub dir/ä.png")}
    assert find_photos(tmp_path) == find_photos(tmp_path / "list.txt") == expected


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    write_photos(tmp_path, ["photos/a.png", "elsewhere/b.png"])
    (tmp_path / "photos/val").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/again").symlink_to(tmp_path / "photos")
    assert list(find_photos(tmp_path / "photos")) == ["a.png", "val/b.png"]
