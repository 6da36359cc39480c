"""Multi30k's form of text: lower-cased, normalised, tokenised and escaped, as Moses does it."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from typing import Any

from fairseq_mmvnmt.text.form.spelling import (
    UNKNOWN_WORD,
    compose,
    escape,
    joins_a_letter,
    unescape,
)

# Tokens that Moses is known to leave whole. For these it is not imported, which takes a second.
_PLAIN_TOKEN = re.compile(rf"[-0-9a-zß-öø-ÿœ]+|[.,:;!?()/%$#]|&\w+;|{UNKNOWN_WORD}")
_CONTRACTION = re.compile(r"\w '(?:s|t|d|m|re|ve|ll)\b(?!')")
_ELISION = re.compile(r"\b(?:[cdjlmnst]|\w*qu|\w*ll)' \w")
# Moses leaves an apostrophe on one half of a word, and on a second pass would split it off.
# For each language: that half, the space to close before a second pass, and a sure sign of one.
_ON_THE_RIGHT = re.compile(r"&apos;\w.*"), re.compile(r"(?<=\w) (?='\w)"), _CONTRACTION
_ON_THE_LEFT = re.compile(r".*\w&apos;"), re.compile(r"(?<=\w') (?=\w)"), _ELISION
_APOSTROPHES = {"en": _ON_THE_RIGHT, "fr": _ON_THE_LEFT, "it": _ON_THE_LEFT}
_QUOTED_END = " . &apos; "  # Moses writes it with this stray space, and often another before it
_STAND_IN = "Q"  # for what Moses must not split. The text is in lower case by then.


def tokenize_like_multi30k(lines: Iterable[str], language: str) -> Iterator[str]:
    """Lines of any form, each judged alone, as the `lc.norm.tok` files would have them.

    A line that has that form already comes back as it is, and quickly. For a corpus that was
    tokenised without escapes, `unescape` the result.
    """
    return map(_tokenizer(language), lines)


def tokenize_keeping_case(line: str, language: str) -> str:
    """`tokenize_like_multi30k`, with the capitals put back and without escapes."""
    letters = list(filter(str.isalpha, unescape(line)))
    lower = unescape(_tokenizer(language)(line))
    if len(letters) != sum(map(str.isalpha, lower)):
        return lower
    original = iter(letters)
    return "".join(next(original) if character.isalpha() else character for character in lower)


def detokenize(lines: Iterable[str], language: str) -> Iterator[str]:
    """Joins punctuation to its words and undoes the escapes. The text stays in lower case."""
    return (_detokenizer(language).detokenize(line.split()) for line in lines)


@cache
def _detokenizer(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language)


class _Tokenizer:
    def __init__(self, language: str) -> None:
        self._language = language
        self._apostrophes = _APOSTROPHES.get(language)
        self._is_whole = lru_cache(2**17)(self._judge)

    def __call__(self, line: str) -> str:
        line = compose(line.lower())
        if self._has_the_form(line):
            return line
        text = unescape(line).replace(" @-@ ", "-")
        if self._apostrophes is None:
            return self._tokenize(text)
        _, gap, sure_sign = self._apostrophes
        spaced = " ".join(text.split())
        if gap.search(spaced) and (
            "&apos;" in line or spaced.endswith((" .", " !", " ?")) or sure_sign.search(spaced)
        ):
            if self._has_the_form(escaped := escape(spaced)):
                return escaped
            text = gap.sub("", spaced)
        return self._tokenize(text)

    def _has_the_form(self, line: str) -> bool:
        if line.endswith(_QUOTED_END):
            line = f"{line.removesuffix(_QUOTED_END).removesuffix(' ')} ."
        tokens = line.split(" ")
        if all(map(self._is_whole, tokens)):
            return True
        # Whether "st." keeps its stop depends on the next token.
        return all(
            self._is_whole(token) or (token.endswith(".") and self._is_whole(token, following[:1]))
            for token, following in zip(tokens, [*tokens[1:], ""], strict=True)
        )

    def _judge(self, token: str, following: str = "") -> bool:
        if _PLAIN_TOKEN.fullmatch(token) and escape(token) == token:
            return True
        if self._apostrophes and self._apostrophes[0].fullmatch(token):
            token = token.removeprefix("&apos;").removesuffix("&apos;")
            return self._is_whole(token, following)
        return self._tokenize(f"{unescape(token)} {following}").split()[:1] == [token]

    def _tokenize(self, text: str) -> str:
        normalizer, tokenizer = self._moses
        # One of Moses's rules for quotation marks matches the end of the line.
        text = normalizer.normalize(f"{text}\n")
        marks = "" if text.isascii() else "".join(filter(joins_a_letter, set(text)))
        whole = re.compile(UNKNOWN_WORD + (rf"|\w[{marks}]+" if marks else ""))
        hidden = iter(whole.findall(text))
        tokens = tokenizer.tokenize(whole.sub(_STAND_IN, text), return_str=True)
        return re.sub(_STAND_IN, lambda _: next(hidden), tokens)

    @cached_property
    def _moses(self) -> tuple[Any, Any]:
        from sacremoses import MosesPunctNormalizer, MosesTokenizer

        return MosesPunctNormalizer(self._language), MosesTokenizer(self._language)


_tokenizer = cache(_Tokenizer)
