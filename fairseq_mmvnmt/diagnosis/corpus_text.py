"""`mmvnmt prepare`'s look at the corpus, for a folder that may have been made without it."""

from collections.abc import Iterator
from pathlib import Path

from fairseq_mmvnmt.data.corpus import Corpus
from fairseq_mmvnmt.data.folder import FolderRecord, is_training
from fairseq_mmvnmt.data.split_form import (
    first_lines,
    form_conflict,
    multi30k_conflict,
    other_than_sentences,
)
from fairseq_mmvnmt.diagnosis.findings import Finding
from fairseq_mmvnmt.text.form.description import form_of

_MEND = "Then prepare a new folder. If the corpus is meant to be so, pass --accept-corpus."


def examine_text(folder: Path, corpora: list[Corpus], accept: bool) -> Iterator[Finding]:
    training = [corpus for corpus in corpora if is_training(corpus.split)]
    form_faults = list(_form_faults(folder, corpora))
    for corpus in corpora:
        faults = corpus.faults() + [text for split, text in form_faults if split == corpus.split]
        for fault in faults:
            text = fault if accept else f"{fault}\n{_MEND}"
            yield Finding("note" if accept else "FAULT", corpus.split, text)
        unusable = corpus.unusable() if is_training(corpus.split) else ()
        for remark in filter(None, [corpus.overlap(training), *unusable, *corpus.remarks()]):
            yield Finding("note", corpus.split, remark)


def _form_faults(folder: Path, corpora: list[Corpus]) -> Iterator[tuple[str, str]]:
    """Each with its split."""
    if not (record := FolderRecord.read(folder)):
        return
    for language in (record.source, record.target):
        paths = {corpus.split: folder / f"{corpus.split}.{language}" for corpus in corpora}
        samples = {split: first_lines(path) for split, path in paths.items() if path.exists()}
        for split in samples:
            yield from ((split, fault) for fault in other_than_sentences(paths[split]))
        training = samples.pop("train", [])
        if record.tokenized and (conflict := multi30k_conflict(training, language)):
            yield "train", f"{paths['train']} {conflict}, as --tokenized said. Leave that out."
        form = form_of(training)
        for split, lines in samples.items():
            if conflict := form_conflict(lines, form):
                yield split, f"{paths[split]} {conflict}. Give it that form."
