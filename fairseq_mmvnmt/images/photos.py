"""Finding photographs, and reading each as the upright RGB picture that a viewer shows."""

import warnings
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.text.lines import read_lines

with needs_image_extra():
    from PIL import Image, ImageOps

MAX_PIXELS = 120_000_000
MAX_ASPECT = 100  # a thinner strip would be huge once its short side is scaled up
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".avif"}
# Pillow hands some other formats, such as EPS, to another program.
_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF"]

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS rules


def find_photos(photos: Path, root: Path | None = None) -> dict[str, Path]:
    """Each photograph's name and path, from a folder or from a list of paths under `root`."""
    if photos.is_dir():
        if root is not None:
            raise InputError(f"--root goes with a list of photographs, and {photos} is a folder.")
        found = {
            path.relative_to(photos).as_posix(): path
            for path in sorted(photos.rglob("*"))
            if path.suffix.lower() in _SUFFIXES
            and not path.is_dir()
            and not any(part.startswith(".") for part in path.relative_to(photos).parts)
        }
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


def read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            width, height = stored.size
            if width * height > MAX_PIXELS or max(stored.size) > MAX_ASPECT * min(stored.size):
                raise InputError(
                    f"{path} is {width:,} by {height:,} pixels. The limits are "
                    f"{MAX_PIXELS:,} pixels, and one side {MAX_ASPECT} times the other."
                )
            return _as_rgb(ImageOps.exif_transpose(stored), path)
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
