"""How much the image moves each word of a translation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fairseq_mmvnmt.data.codec import Codec, Tokens
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Examples
from fairseq_mmvnmt.portable.model import Conditions


class WordEffect(NamedTuple):
    word: str
    effect: float  # log p with the image minus log p with none, in nats, given the words before


def word_effects(
    engine: Engine, examples: Examples, conditions: Conditions, as_stored: bool
) -> list[list[WordEffect]]:
    """Of each target's words. The end of the sentence is not one."""
    seeing = engine.token_log_probs(examples, conditions)
    blind = engine.token_log_probs(examples, replace(conditions, image_mode="none"))
    codec, effects = engine.target, []
    for target, with_image, without in zip(examples.targets or (), seeing, blind, strict=True):
        words = list(_words(codec, target[:-1]))
        parts = (with_image - without)[:-1].split([len(word) for word in words])
        spelt = zip(codec.decode_words(words, as_stored), parts, strict=True)
        effects.append([WordEffect(word.strip(), float(part.sum())) for word, part in spelt])
    return effects


def _words(codec: Codec, tokens: Tokens) -> Iterator[Tokens]:
    """In text with no spaces, such as Japanese, each subword of whole characters is one."""
    if codec.style.form.spaced is not False:
        yield from codec.vocabulary.words(tokens)
        return
    word: Tokens = []
    for token in tokens:
        word.append(token)
        (text,) = codec.decode([word], as_stored=True)
        if text.strip() and not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield word
            word = []
    if word:
        yield word
