"""Lines as users type them: some empty, and some with several sentences."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.images.sentences import ServedImages
from fairseq_mmvnmt.inference.doubts import doubts_of
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.examples import Examples, Progress
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.text.no_source import NO_SOURCE
from fairseq_mmvnmt.text.sentences import split_sentences


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log p in nats, divided by tokens ** length_penalty
    doubts: tuple[str, ...] = ()  # reasons not to trust it


class Sentence(NamedTuple):
    text: str
    tokens: Tokens


class _Candidate(NamedTuple):
    parts: tuple[Tokens, ...]  # one for each sentence of the line
    log_prob: float


def encode_lines(lines: Sequence[str], engine: Engine) -> list[list[Sentence]]:
    """Each line's sentences. A model that learnt from single ones would drop all but one."""
    codec = engine.source
    texts = [
        split_sentences(line, codec.language) if codec.style.one_sentence_a_line else [line]
        for line in lines
    ]
    texts = [[text for text in line if text.strip()] for line in texts]
    with as_lines_of(None, [number for number, line in enumerate(texts) for _ in line]):
        tokens = iter(codec.encode([text for line in texts for text in line]))
    encoded = [[Sentence(text, next(tokens)) for text in line] for line in texts]
    for place, line in enumerate(encoded):
        codec.check_length(place, lines[place], 1 + sum(len(one.tokens) - 1 for one in line))
    return encoded


@dataclass(frozen=True)
class Search:
    count: int = 1  # translations for each line
    beam: int = 12
    length_penalty: float = 1
    progress: Progress | None = None
    z: Tensor | None = None  # (lines, latent), in place of the prior's


def translate_lines(
    engine: Engine,
    lines: Sequence[Sequence[Sentence]],
    images: ServedImages | None,
    conditions: Conditions,
    search: Search,
    as_stored: bool,
    exact: bool,
) -> list[list[Translation]]:
    """The best of each line. An empty line has one, which is empty."""
    count, length_penalty = search.count, search.length_penalty
    if min(count, search.beam) < 1:
        raise InputError("A beam and an n-best list must hold at least one translation.")
    if engine.source.language == NO_SOURCE:
        raise InputError("This is a language model. It scores text, and cannot translate.")
    owners = [number for number, line in enumerate(lines) for _ in line]
    sources = [sentence.tokens for line in lines for sentence in line]
    z = None if search.z is None else search.z[owners]
    examples = Examples(sources, images and images.select(owners), progress=search.progress, z=z)
    beam, short_cuts = max(search.beam, count), count == 1 and not exact
    found = iter(engine.search(examples, conditions, beam, length_penalty, short_cuts))

    def score(candidate: _Candidate) -> float:
        return candidate.log_prob / (sum(map(len, candidate.parts)) or 1) ** length_penalty

    ranked = []
    for line in lines:
        best = [_Candidate((), 0)]
        for hypotheses in itertools.islice(found, len(line)):
            ends = [(h.tokens.tolist(), float(h.score)) for h in hypotheses[:count]]
            longer = (
                _Candidate((*parts, tokens), log_prob + mean * len(tokens) ** length_penalty)
                for parts, log_prob in best
                for tokens, mean in ends
            )
            best = sorted(longer, key=score, reverse=True)[:count]
        ranked.append(best)

    parts = (tokens for best in ranked for candidate in best for tokens in candidate.parts)
    texts = iter(engine.target.decode(parts, as_stored))
    space = "" if engine.target.style.form.spaced is False else " "

    def translation(line: Sequence[Sentence], candidate: _Candidate) -> Translation:
        written = list(itertools.islice(texts, len(line)))
        doubts = (
            doubt
            for sentence, part, text in zip(line, candidate.parts, written, strict=True)
            for doubt in doubts_of(sentence.text, engine, sentence.tokens, part, text)
        )
        return Translation(space.join(written), score(candidate), tuple(dict.fromkeys(doubts)))

    return [[translation(line, c) for c in best] for line, best in zip(lines, ranked, strict=True)]
