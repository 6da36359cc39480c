"""The two oracles, which see the reference and so bound what rescoring can gain."""

from collections.abc import Iterator
from pathlib import Path

from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu
from fairseq_mmvnmt.text.nbest.merging import Sentence, in_chunks

Choices = Iterator[tuple[Sentence, int]]


def best_by_bleu(sentences: Iterator[Sentence], bleu: CandidateBleu) -> Choices:
    """The earlier candidate wins a tie."""
    for sentence in sentences:
        scores = bleu.sentence_scores(bleu.statistics(sentence.texts, sentence.references))
        yield sentence, int(scores.argmax())


def nearest_to_reference(
    sentences: Iterator[Sentence], backward: str, data: Path | None, pooling: str
) -> Choices:
    from fairseq_mmvnmt.rescoring import cosines  # the BLEU oracle does not wait for torch
    from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder

    encoder = SentenceEncoder(backward, data, pooling)
    for chunk in in_chunks(sentences):
        found = cosines.reference_cosines(encoder, cosines.candidate_vectors(encoder, chunk), chunk)
        yield from zip(chunk, (int(row.argmax()) for row in found), strict=True)
