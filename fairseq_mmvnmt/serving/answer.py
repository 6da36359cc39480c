"""What the page says about some text and a photograph."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairseq_mmvnmt.evaluation.report.attention import Attention
from fairseq_mmvnmt.inference.image_effect import WordEffect
from fairseq_mmvnmt.inference.lines import Translation, encode_lines
from fairseq_mmvnmt.inference.translator import Translator

ALTERNATIVES = 4

Stretch = tuple[str, float | None]  # a word with the image's effect, or what lies between words


@dataclass(frozen=True)
class Answer:
    """For one sentence. All but `blind` is with the photograph, if there is one."""

    source: str
    best: Translation
    alternatives: list[Translation]
    attention: Attention  # of an ensemble's first member
    blind: Translation | None  # None with no photograph
    stretches: list[Stretch]  # which together spell `best`


def answers(translator: Translator, text: str, photo: bytes | None) -> list[Answer]:
    (line,) = encode_lines([" ".join(text.split())], translator.engine)
    sentences = [sentence.text for sentence in line]
    needs = translator.engine.image_needs(translator.conditions)
    blind = replace(translator, conditions=replace(translator.conditions, image_mode="none"))
    if photo is None or not needs:
        translator, images = blind, None
    else:
        images = translator.image_source.of_objects([photo] * len(sentences), needs)

    found = translator.nbest(sentences, images, 1 + ALTERNATIVES)
    texts = [best.text for best, *_ in found]
    maps = translator.attention(sentences, texts, images, member=0)
    plain = [
        Answer(sentence, best, others, attention, None, [(best.text, None)])
        for sentence, (best, *others), attention in zip(sentences, found, maps, strict=True)
    ]
    if images is None:
        return plain
    without = blind.nbest(sentences, None, 1)
    effects = translator.image_effect(sentences, texts, images)
    return [
        replace(answer, blind=other, stretches=list(_stretches(answer.best.text, words)))
        for answer, (other,), words in zip(plain, without, effects, strict=True)
    ]


def _stretches(text: str, words: Sequence[WordEffect]) -> Iterator[Stretch]:
    """The words in their places, as only the whole text has the right spaces and capitals."""
    done = 0
    for word, effect in words:
        if found := re.compile(re.escape(word), re.IGNORECASE).search(text, done):
            yield text[done : found.start()], None
            yield found[0], effect
            done = found.end()
    yield text[done:], None
