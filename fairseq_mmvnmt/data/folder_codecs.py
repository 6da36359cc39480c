"""How a data folder prepares text, for a checkpoint that was trained on it."""

from dataclasses import replace
from pathlib import Path

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.data.folder import (
    BPE_CODES,
    RECORD,
    SUBWORDS,
    FolderRecord,
    lacks,
    read_casings,
    read_subwords,
)
from fairseq_mmvnmt.data.stored_text import find_prefix, stored_side
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.casing import Casing
from fairseq_mmvnmt.text.form.description import form_of
from fairseq_mmvnmt.text.form.style import TextStyle, scripts_of
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.subwords import SPECIAL_PIECES, Subwords
from fairseq_mmvnmt.text.vocabulary import Vocabulary

_STYLE_LINES = 2000


def folder_codecs(folder: Path, source: str, target: str) -> tuple[Codec, Codec]:
    if not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    record = FolderRecord.read(folder)
    subwords = read_subwords(folder) if (folder / SUBWORDS).exists() else None
    if record and subwords is None:
        raise InputError(lacks(folder, SUBWORDS))

    casings = read_casings(folder) if record and record.case_marks else {}

    def codec(language: str, other: str) -> Codec:
        vocabulary = Vocabulary.read(folder / f"dict.{language}.txt")
        if record is None and subwords and _made_by_prepare(subwords, vocabulary):
            raise InputError(lacks(folder, RECORD))
        codes = None
        if vocabulary.scheme == "subword_nmt" and (folder / BPE_CODES).exists():
            codes = "\n".join(read_lines(folder / BPE_CODES))
        casing, multi30k_form = casings.get(language), bool(record and record.tokenized)
        style = _style(
            find_prefix(folder, "train", language, other),
            language,
            vocabulary,
            casing,
            multi30k_form,
        )
        return Codec(language, vocabulary, style, multi30k_form, subwords, codes, casing)

    return codec(source, target), codec(target, source)


def folder_languages(folder: Path) -> tuple[str, str]:
    """The direction that fairseq takes if it is not told."""
    for path in sorted(folder.glob("*.*-*.*.idx")):
        source, _, target = path.name.split(".")[-3].partition("-")
        return source, target
    raise InputError(f"{folder} holds no SPLIT.SRC-TGT.LANG.idx, so it is no data folder.")


def _style(
    train: Path | None,
    language: str,
    vocabulary: Vocabulary,
    casing: Casing | None,
    multi30k_form: bool,
) -> TextStyle:
    """From the training text or, if that was left behind, as far as the symbols show it."""
    words = [vocabulary.text([token]) for token in range(len(vocabulary))]
    if train is None:
        letters = [word for word in words[SPECIAL_PIECES:] if len(word) > 1]
        form = replace(form_of(letters), tokenized=None, spaced=None, escaped=None)
        lowercase = (
            not casing and form.lowercase and not any(word != word.lower() for word in letters)
        )
        return TextStyle(replace(form, lowercase=lowercase or None), scripts_of(letters), True)
    side = stored_side(train, vocabulary, train)
    lines = map(vocabulary.text, side.spread(_STYLE_LINES))
    style = TextStyle.of(
        list(map(casing.restore, lines) if casing else lines), language, multi30k_form
    )
    seen = side.symbol_counts()[SPECIAL_PIECES:].nonzero()[0] + SPECIAL_PIECES
    return replace(style, scripts=scripts_of(words[token] for token in seen))


def _made_by_prepare(subwords: Subwords, vocabulary: Vocabulary) -> bool:
    """fairseq-preprocess would have sorted the pieces by frequency, and left out unused bytes."""
    return subwords.pieces == vocabulary.symbols and "<0xFF>" in subwords.pieces
