"""Finding photographs, and reading each as the upright RGB picture that a viewer shows."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.text.lines import read_lines

with needs_image_extra():
    from PIL import ExifTags, Image

logger = logging.getLogger(__name__)

Photo = Path | bytes | Image.Image | NDArray[Any]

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


def read_photo(photo: Photo) -> Image.Image:
    path = photo if isinstance(photo, Path) else "The image"
    try:
        with _opened(photo) as stored:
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


def _opened(photo: Photo) -> Any:
    """A context that closes only what it opened."""
    if isinstance(photo, Path | bytes):
        return Image.open(
            io.BytesIO(photo) if isinstance(photo, bytes) else photo, formats=_FORMATS
        )
    return nullcontext(photo if isinstance(photo, Image.Image) else _from_pixels(photo))


def _from_pixels(pixels: NDArray[Any]) -> Image.Image:
    channels = 1, 3, 4
    if pixels.ndim == 3 and pixels.shape[2] not in channels and pixels.shape[0] in channels:
        pixels = np.moveaxis(pixels, 0, 2)  # torch's order
    colour = pixels.ndim == 3 and pixels.shape[2] in channels
    if pixels.size == 0 or not (colour or (pixels.ndim == 2 and pixels.dtype == np.uint8)):
        raise InputError(
            f"An array of shape {pixels.shape} is neither one vector nor the pixels of one "
            "photograph: (height, width, 3), (3, height, width), or (height, width) of uint8."
        )
    brightest = 1 if pixels.dtype.kind == "f" else 255
    if not (pixels.min() >= 0 and pixels.max() <= brightest):
        raise InputError(
            f"Pixels of type {pixels.dtype} must lie from 0 to {brightest}, and these run from "
            f"{pixels.min()} to {pixels.max()}. Pass the photograph before any normalisation."
        )
    levels = ((pixels * 255.0).round() if brightest == 1 else pixels).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)


def _as_rgb(image: Image.Image, path: object) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
            raise InputError(f"{path} has 32-bit pixels of no known range. Save it with 8 or 16.")
        image = Image.fromarray((levels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
