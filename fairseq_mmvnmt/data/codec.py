"""Between ordinary sentences and a model's tokens, in the way that its training text was made."""

import io
import logging
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairseq_mmvnmt.data.folder import BPE_CODES, SUBWORDS
from fairseq_mmvnmt.errors import InputError, SentenceError
from fairseq_mmvnmt.text.casing import Casing
from fairseq_mmvnmt.text.form.spelling import joins_a_letter
from fairseq_mmvnmt.text.form.style import TextStyle
from fairseq_mmvnmt.text.moses import detokenize, tokenize_like_multi30k
from fairseq_mmvnmt.text.subwords import MAX_TOKENS, Subwords, subword_scheme
from fairseq_mmvnmt.text.vocabulary import EOS, UNK, Vocabulary

logger = logging.getLogger(__name__)

Tokens = list[int]  # of a sentence, with its end


@dataclass(frozen=True)
class Codec:
    """One language of a model."""

    language: str
    vocabulary: Vocabulary
    style: TextStyle
    multi30k_form: bool = False  # lower-cased, normalised and tokenised by this plugin's rules
    subwords: Subwords | None = None
    bpe_codes: str | None = None  # subword-nmt's
    casing: Casing | None = None
    max_tokens: int = MAX_TOKENS  # of a sentence, with its end

    def in_own_form(self, sentences: Sequence[str]) -> list[str]:
        """As the training text would have them, whatever form they come in."""
        sentences = [line if line.isascii() else self._familiar(line) for line in sentences]
        if self.multi30k_form:
            return list(tokenize_like_multi30k(sentences, self.language))
        return self.style.imitated_by(sentences, self.language)

    def encode(self, sentences: Sequence[str]) -> list[Tokens]:
        if self.vocabulary.scheme and not (self.subwords or self.bpe_codes):
            self._check_already_split(sentences)
        else:
            sentences = self.in_own_form(sentences)
        if self.subwords is not None:
            marked = list(map(self.casing.mark, sentences)) if self.casing else sentences
            ids = [[self._piece_ids[i] for i in line] for line in self.subwords.encode(marked)]
        else:
            if self.bpe_codes is not None:
                sentences = [self._bpe.segment(line.replace("@@ ", "")) for line in sentences]
            ids = [self.vocabulary.numbers(line.split()) for line in sentences]
            if unknown := sum(line.count(UNK) for line in ids):
                logger.warning(f"{unknown:,} words are not in the {self.language} dictionary")
        for place, line in enumerate(ids):
            self.check_length(place, sentences[place], len(line) + 1)
        return [[*line, EOS] for line in ids]

    def check_length(self, place: int, text: str, tokens: int) -> None:
        if tokens > self.max_tokens:
            fault = f"has {tokens:,} tokens, and the limit is {self.max_tokens:,}: {text[:60]!r}..."
            raise SentenceError(place, fault)

    def decode(self, sentences: Iterable[Tokens], as_stored: bool) -> list[str]:
        """`as_stored` leaves them in the training text's form."""
        lines = list(map(self.vocabulary.text, sentences))
        if self.casing:
            return list(map(self.casing.restore, lines))
        return lines if as_stored else self.untokenized(lines)

    def untokenized(self, stored: list[str]) -> list[str]:
        """Translations in the training text's form, as `decode` gives them to read."""
        return list(detokenize(stored, self.language)) if self.multi30k_form else stored

    def decode_words(self, words: Sequence[Tokens], as_stored: bool) -> list[str]:
        """Each word of one sentence."""
        if self.casing is None:
            return self.decode(words, as_stored)
        return self.casing.restore("\n".join(map(self.vocabulary.text, words))).split("\n")[
            : len(words)
        ]

    def unknown_characters(self, sentence: str) -> list[str]:
        """Those that the model can only read as bytes, or not at all."""
        if sentence.isascii():
            return []
        found = (c for c in self.in_own_form([sentence])[0] if not c.isascii() and not c.isspace())
        return [c for c in dict.fromkeys(found) if not {c, c.lower()} & self._characters]

    def _familiar(self, line: str) -> str:
        """Unless training had them, drops soft hyphens and the like, and spells ﬁ or Ａ plainly."""
        if not (foreign := set(line) - self._characters):
            return line
        plain = {}
        for character in foreign:
            folded = unicodedata.normalize("NFKC", character)
            if unicodedata.category(character) == "Cf" and not joins_a_letter(character):
                plain[ord(character)] = ""
            elif folded.isalnum() and {*folded.lower()} <= self._characters:
                plain[ord(character)] = folded
        return line.translate(plain)

    @cached_property
    def _characters(self) -> set[str]:
        return set("".join(self.vocabulary.symbols))

    def _check_already_split(self, sentences: Sequence[str]) -> None:
        scheme = self.vocabulary.scheme
        if sentences and not any(subword_scheme(line.split()) == scheme for line in sentences):
            model = SUBWORDS if scheme == "sentencepiece" else BPE_CODES
            raise InputError(
                "The model reads subwords, and this text is not already split into them. "
                f"Copy the model that made them to {model} in the data folder."
            )

    @cached_property
    def _piece_ids(self) -> list[int]:
        assert self.subwords is not None
        return self.vocabulary.numbers(self.subwords.pieces)

    @cached_property
    def _bpe(self) -> Any:
        from subword_nmt.apply_bpe import BPE

        return BPE(io.StringIO(self.bpe_codes))
