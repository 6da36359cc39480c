"""The one reader of text files: UTF-8, a sentence a line, perhaps compressed."""

import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from fairseq_mmvnmt.errors import InputError

STDIN = Path("<standard input>")
MAX_LINE_BYTES = 1_000_000
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
_COLOUR_CODE = re.compile("\x1b\\[[0-9;]*[mK]")


def read_lines(path: Path, opened: BinaryIO | None = None) -> Iterator[str]:
    """Lines without their endings, a byte order mark or a terminal's colour codes.

    Only a line feed ends a line, so a sentence that holds U+2028 or a lone carriage return
    stays aligned with its translation.
    """
    number = 0
    opener = OPENERS.get(path.suffix, open)
    opened = opened or (sys.stdin.buffer if path is STDIN else None)
    with nullcontext(opened) if opened else opener(path, "rb") as file:
        try:
            while raw := file.readline(MAX_LINE_BYTES + 1):
                number += 1
                if len(raw) > MAX_LINE_BYTES:
                    raise InputError(f"{path}:{number}: a line is over {MAX_LINE_BYTES:,} bytes.")
                line = raw.decode("utf-8").removeprefix("\ufeff").rstrip("\r\n")
                if "\0" in line:
                    raise InputError(f"{path}:{number}: holds a NUL byte. Save it as UTF-8 text.")
                if number == 1 and "\r" in line and not raw.endswith(b"\n"):
                    raise InputError(f"{path}:1: lines end with CR alone. Save it with LF or CRLF.")
                yield without_colour(line) if "\x1b" in line else line
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path}:{number}: not UTF-8 ({error.reason} at byte {error.start + 1})."
            ) from None
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{path}:{number + 1}: cannot be decompressed: {error}.") from None


def without_colour(text: str) -> str:
    return _COLOUR_CODE.sub("", text)


def read_aligned(
    path: Path, sentences: int, read: Callable[[Path], Iterable[str]] = read_lines
) -> list[str]:
    lines = list(read(path))
    if len(lines) != sentences:
        raise InputError(
            f"There are {sentences:,} sentences but {path} has {len(lines):,} lines.\n"
            "They must match line for line, and empty lines count."
        )
    return lines


def open_for_writing(path: Path) -> TextIO:
    return OPENERS.get(path.suffix, open)(path, "wt", encoding="utf-8", newline="\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with open_for_writing(path) as file:
        file.writelines(f"{line}\n" for line in lines)
