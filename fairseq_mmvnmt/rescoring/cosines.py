"""Sahashi et al.'s measure: the cosine between a candidate's vector and the one it should have."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_mmvnmt.rescoring.mapping import Array, Layers, Mapping
from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder
from fairseq_mmvnmt.text.nbest.merging import Sentence


def apply_layers(layers: Layers, vectors: Tensor) -> Tensor:
    for number, layer in enumerate(layers):
        vectors = F.linear(vectors.relu() if number else vectors, *map(torch.from_numpy, layer))
    return vectors


def encoders_of(mapping: Mapping) -> tuple[SentenceEncoder, SentenceEncoder]:
    source, target = (
        SentenceEncoder(side.path, side.data, mapping.pooling)
        for side in (mapping.forward, mapping.backward)
    )
    return source, target


def candidate_vectors(encoder: SentenceEncoder, chunk: Sequence[Sentence]) -> Tensor:
    return encoder.of_text([text for sentence in chunk for text in sentence.texts])


def mapped_cosines(mapping: Mapping, sources: Tensor, candidates: Tensor) -> Array:
    """Each candidate's cosine with its mapped source. Both have a row for each candidate."""
    aims = apply_layers(mapping.source_layers, sources)
    return F.cosine_similarity(aims, apply_layers(mapping.target_layers, candidates)).numpy()


def reference_cosines(
    encoder: SentenceEncoder, candidates: Tensor, chunk: Sequence[Sentence]
) -> list[Array]:
    """For each sentence, the same with the reference's vector, or the mean direction of several."""
    vectors = encoder.of_text([text for sentence in chunk for text in sentence.references])
    aims = F.normalize(F.normalize(vectors).unflatten(0, (len(chunk), -1)).mean(1))
    by_sentence = F.normalize(candidates).split([len(sentence.texts) for sentence in chunk])
    return [(rows @ aim).numpy() for rows, aim in zip(by_sentence, aims, strict=True)]
