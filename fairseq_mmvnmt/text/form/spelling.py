"""Spellings of one text that can be exchanged without loss: escapes, accents and spaces."""

import re
import unicodedata

UNKNOWN_WORD = "<unk>"  # which toolkits never escape

# All that Moses's tokeniser escapes.
_ESCAPES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    "'": "&apos;",
    '"': "&quot;",
    "|": "&#124;",
    "[": "&#91;",
    "]": "&#93;",
}
_CHARACTERS = {written: character for character, written in _ESCAPES.items()}
_ESCAPE = re.compile("|".join(_CHARACTERS))
_ESCAPABLE = re.compile(f"{UNKNOWN_WORD}|{_ESCAPE.pattern}|[{re.escape(''.join(_ESCAPES))}]")
_SPACES = re.compile(r"[ \t]+")


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CHARACTERS[found[0]], text) if "&" in text else text


def escape(text: str) -> str:
    """What is escaped already stays as it is."""
    return _ESCAPABLE.sub(lambda found: _ESCAPES.get(found[0], found[0]), text)


def count_escapes(text: str) -> tuple[int, int]:
    """How many characters are escaped, and how many that Moses would escape are not."""
    if not any(map(text.__contains__, _ESCAPES)):
        return 0, 0
    escaped = len(_ESCAPE.findall(text))
    return escaped, sum(map(text.count, _ESCAPES)) - escaped - 2 * text.count(UNKNOWN_WORD)


def compose(text: str) -> str:
    """macOS and some PDF readers write ä as two characters."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """For comparing: the same in any case, composition, width of letters and kind of spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def single_spaced(lines: list[str]) -> list[str]:
    """No-break and ideographic spaces are a writer's choice, and stay."""
    together = f" {' '.join(lines)} "
    if "\t" not in together and not re.search("  ", together):  # twice as fast as `in`
        return lines
    return [_SPACES.sub(" ", line).strip(" ") for line in lines]


def joins_a_letter(character: str) -> bool:
    """Combining marks and zero-width joiners, which are part of a word but not of `\\w`."""
    return unicodedata.category(character)[0] == "M" or character in "\u200c\u200d"
