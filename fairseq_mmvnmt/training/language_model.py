"""The data folder of a language model, which trains as a translation model with one source."""

from dataclasses import replace
from pathlib import Path

from fairseq_mmvnmt.data.prepare_images import ImageInputs
from fairseq_mmvnmt.data.prepare_text import TextInputs, find_files
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import scratch_folder
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from fairseq_mmvnmt.text.no_source import NO_SOURCE, NO_SOURCE_LINE
from fairseq_mmvnmt.training.corpus import prepare_silently, with_recipes_subwords


def make_language_data(text: TextInputs, data: Path) -> None:
    """Both of `text`'s languages are the target's. Empty lines are left out."""
    text = with_recipes_subwords(text)
    with scratch_folder(data.parent) as scratch:
        for split in text.prefixes:
            given, copy = find_files(text, split)[text.target], scratch / f"{split}.{text.target}"
            if not any(map(str.strip, read_lines(given))):
                raise InputError(f"{given} is empty.")
            write_lines(copy, filter(str.strip, read_lines(given)))
            write_lines(
                scratch / f"{split}.{NO_SOURCE}", (NO_SOURCE_LINE for _ in read_lines(copy))
            )
        pairs = replace(text, source=NO_SOURCE, prefixes={s: scratch / s for s in text.prefixes})
        prepare_silently(pairs, ImageInputs(), scratch / "data")
        (scratch / "data").replace(data)
