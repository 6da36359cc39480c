"""Finding photographs, and reading each as the upright RGB picture that a viewer shows."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.text.lines import read_lines

with needs_image_extra():
    from PIL import ExifTags, Image

logger = logging.getLogger(__name__)

MAX_PIXELS = 120_000_000
MAX_ASPECT = 100  # a thinner strip would be huge once its short side is scaled up
_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif"}
_SUFFIXES |= {".ppm", ".pgm"}
# Pillow hands some other formats, such as EPS, to another program.
_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF"]
# By EXIF orientation. `ImageOps.exif_transpose` also rewrites the tags, and fails on odd ones.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS rules


def find_photos(photos: Path, root: Path | None = None) -> dict[str, Path]:
    """Each photograph's name and path, from a folder or from a list of paths under `root`."""
    if photos.is_dir():
        if root is not None:
            raise InputError(f"--root goes with a list of photographs, and {photos} is a folder.")
        files = dict(_visible_files(photos, "", ()))
        found = {name: path for name, path in files.items() if path.suffix.lower() in _SUFFIXES}
        if others := [name for name in files if name not in found]:
            logger.warning(f"passing over {len(others):,} other files, such as {others[0]}")
    elif photos.suffix.lower() in _SUFFIXES:
        found = {photos.name: photos}
    else:
        names = (without_id(line.strip()) for line in read_lines(photos))
        found = {name: (root or photos.parent) / name for name in names if name}
    if not found:
        raise InputError(f"{photos} holds no photographs ({', '.join(sorted(_SUFFIXES))}).")
    for name in found:
        if name.encode(errors="replace").decode() != name:
            raise InputError(f"The name {name!r} in {photos} is not UTF-8. Rename that file.")
    return found


def _visible_files(
    folder: Path, prefix: str, above: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    """Follows links, except back into a folder that it is already in."""
    if folder.resolve() in above:
        return
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            yield from _visible_files(path, f"{prefix}{path.name}/", (*above, folder.resolve()))
        else:
            yield prefix + path.name, path


def read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            width, height = stored.size
            if width * height > MAX_PIXELS or max(stored.size) > MAX_ASPECT * min(stored.size):
                raise InputError(
                    f"{path} is {width:,} by {height:,} pixels. The limits are "
                    f"{MAX_PIXELS:,} pixels, and one side {MAX_ASPECT} times the other."
                )
            picture = _as_rgb(stored, path)  # first, as loading a TIFF turns it and drops its tag
            turn = _UPRIGHT.get(stored.getexif().get(ExifTags.Base.Orientation, 1))
            return picture if turn is None else picture.transpose(turn)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not a whole photograph: {error}") from None


def _as_rgb(image: Image.Image, path: Path) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
            raise InputError(f"{path} has 32-bit pixels of no known range. Save it with 8 or 16.")
        image = Image.fromarray((levels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
