"""The sentences to probe with: two files, or a split of a data folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.data.stored_text import find_prefix, stored_sentences
from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.splits import OR_DO_WITHOUT, NoImagesError
from fairseq_mmvnmt.inference.engine import Engine
from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.text.form.order import check_order
from fairseq_mmvnmt.text.form.spelling import UNKNOWN_WORD
from fairseq_mmvnmt.text.lines import read_aligned, read_lines
from fairseq_mmvnmt.text.nbest.not_text import read_sentences


class ProbeSentences(NamedTuple):
    name: str
    sources: list[Tokens]
    targets: list[Tokens]
    images: SentenceImages


def from_files(translator: Translator, source: Path, reference: Path) -> ProbeSentences:
    engine, sources = translator.engine, list(read_lines(source))
    references = read_aligned(reference, len(sources), read_sentences)
    check_order(reference, references, source, sources)
    engine.target.style.check_case(references, f"the lines of {reference}")
    with as_lines_of(source):
        encoded = engine.source.encode(sources)
    with as_lines_of(reference):
        targets = engine.target.encode(references)
    images = translator.image_source.of_input(len(sources), source, _needs(translator))
    return ProbeSentences(str(source), encoded, targets, images)


def from_split(translator: Translator, data: Path, split: str) -> ProbeSentences:
    source, target, images = (
        translator.engine.source,
        translator.engine.target,
        translator.image_source,
    )
    sources = stored_sentences(data, split, source, target.language)
    if find_prefix(data, split, target.language, source.language) is None:
        raise InputError(f"The probe needs references, and {split} has none.")
    targets = stored_sentences(data, split, target, source.language)
    try:
        if images.listed or images.image or (images.features and images.features.suffix == ".npy"):
            found = images.of_input(len(sources), Path(split), _needs(translator))
        else:
            found = images.of_splits({split: len(sources)}, _needs(translator))
    except NoImagesError as error:
        raise InputError(error.args[0].removesuffix(OR_DO_WITHOUT)) from None
    return ProbeSentences(split, sources, targets, found)


def reference_texts(engine: Engine, targets: Sequence[Tokens]) -> list[str]:
    """An unknown word is spelt so that no translation matches it."""
    texts = engine.target.decode(targets, as_stored=True)
    return [text.replace(UNKNOWN_WORD, "UNKNOWNINREFERENCE") for text in texts]


def _needs(translator: Translator) -> list[ImageNeeds]:
    real = replace(translator.conditions, image_mode="real")
    return translator.engine.image_needs(real, with_posterior=True)
