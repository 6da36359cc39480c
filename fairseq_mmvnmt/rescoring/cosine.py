"""Sahashi et al.'s rescoring: the candidate nearest to the mapped source vector wins."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.data.codec import MAX_TOKENS
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.rescoring.mapping import EncoderFiles, Mapping, least_squares
from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder

logger = logging.getLogger(__name__)

_SENTENCES_AT_ONCE = 8192

Sentence = tuple[str, list[str]]  # a source and its candidates


def fit_mapping(forward: Path, backward: Path, data: Path, backward_data: Path) -> Mapping:
    """Fit the linear map on the training pairs."""
    source, target = SentenceEncoder(forward, data), SentenceEncoder(backward, backward_data)
    if target.language != source.other_language:
        raise InputError(
            f"{forward} translates into {source.other_language}, so the backward model must read "
            f"{source.other_language}; but {backward} reads {target.language}."
        )
    sources, targets = source.training_sentences(), target.training_sentences()
    if len(sources) != len(targets):
        raise InputError(
            f"{data} has {len(sources):,} training pairs but {backward_data} has {len(targets):,}."
        )
    usable = ((sources.sizes <= MAX_TOKENS) & (targets.sizes <= MAX_TOKENS)).nonzero()[0].tolist()

    def pairs() -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(usable), _SENTENCES_AT_ONCE):
            chunk = usable[start : start + _SENTENCES_AT_ONCE]
            yield (
                source.vectors([sources[i] for i in chunk]),
                target.vectors([targets[i] for i in chunk]),
            )

    logger.info(f"fitting a linear map on {len(usable):,} of {len(sources):,} training pairs")
    files = EncoderFiles.of(forward, data), EncoderFiles.of(backward, backward_data)
    return Mapping(*least_squares(pairs()), *files)


def pick_by_cosine(sentences: Iterable[Sentence], mapping: Mapping) -> Iterator[str]:
    """Each sentence's winner; the earlier candidate wins a tie."""
    source, target = (
        SentenceEncoder(files.checkpoint, files.data)
        for files in (mapping.forward, mapping.backward)
    )
    for chunk in _chunks(sentences):
        expected = mapping(source.vectors(source.tokens([text for text, _ in chunk])))
        lists = [candidates for _, candidates in chunk]
        vectors = target.vectors(target.tokens([text for texts in lists for text in texts]))
        by_sentence = F.normalize(vectors).split([len(texts) for texts in lists])
        for texts, candidates, aim in zip(lists, by_sentence, expected, strict=True):
            yield texts[int((candidates @ aim).argmax())]


def _chunks(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    """Enough candidates at a time to batch well, and few enough to keep memory flat."""
    chunk, candidates = [], 0
    for sentence in sentences:
        chunk.append(sentence)
        candidates += len(sentence[1])
        if candidates >= _SENTENCES_AT_ONCE:
            yield chunk
            chunk, candidates = [], 0
    if chunk:
        yield chunk
