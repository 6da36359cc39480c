"""Choosing the lines of a text in one language that are fit to become training pairs."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.data.folder_codecs import folder_codecs
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.corpora import Corpus, Split
from fairseq_mmvnmt.experiments.options import existing
from fairseq_mmvnmt.experiments.settings import Settings
from fairseq_mmvnmt.experiments.stage import LOG, Job, Plan
from fairseq_mmvnmt.images.store import STORE_NAME, ImageStore
from fairseq_mmvnmt.images.tables import NO_IMAGE, find_rows, read_image_list
from fairseq_mmvnmt.text.form.spelling import compose, single_spaced, unescape
from fairseq_mmvnmt.text.lines import read_lines

_NEARLY_ALL = 0.9


def chosen_text(
    plan: Plan, name: str, text: Settings, corpus: Corpus, only_with_image: bool
) -> Split:
    if not text.get("files") or (language := text.get("language")) not in corpus.languages:
        raise InputError(
            f"text.{name} needs files, and a language: {' or '.join(corpus.languages)}."
        )
    files, lists = list(map(existing, text["files"])), text.get("images") or []
    lists = [lists] * len(files) if isinstance(lists, str) else lists
    if lists and len(lists) != len(files):
        raise InputError(f"text.{name} needs one image list, or one for each of its files.")
    store = corpus.data / STORE_NAME if lists and corpus.has_images else None
    name = f"{name}.{corpus.name}" + ".with-image" * only_with_image
    folder = plan.add(
        f"texts/{name}/choose",
        _choose,
        ["text", "images"],
        files=files,
        lists=list(map(existing, lists)) if store else [],
        store=store,
        data=corpus.data,
        languages=sorted(corpus.languages, key=lambda one: one != language),
        held_out=held_out_files(corpus, language),
        only_with_image=only_with_image,
    )
    return Split(name, {language: folder / "text"}, folder / "images", store)


def held_out_files(corpus: Corpus, language: str) -> list[Path]:
    return [corpus.given[split].texts[language] for split in corpus.held_out]


def letters_of(line: str) -> str:
    """Equal for two lines that differ only in case, punctuation, spacing or spelling."""
    return "".join(filter(str.isalnum, compose(unescape(line)).casefold()))


def letters_in(files: Sequence[Path]) -> set[str]:
    return {letters_of(line) for path in files for line in read_lines(path)}


def _choose(
    job: Job,
    files: list[Path],
    lists: list[Path],
    store: Path | None,
    data: Path,
    languages: list[str],
    held_out: list[Path],
    only_with_image: bool,
) -> None:
    """The text is in the first of `languages`."""
    codec, _ = folder_codecs(data, *languages)
    real, unseen = list(read_lines(data / f"train.{codec.language}")), letters_in(held_out)
    known, longest = set(map(letters_of, real)), 2 * max(map(len, real))
    cased = sum(line.islower() for line in real) < (1 - _NEARLY_ALL) * len(real)
    stop, stored = _final_stop(real), ImageStore(store).rows if store else {}
    reasons: dict[str, Callable[[str, str], Any]] = {
        "have no words": lambda line, letters: not letters,
        "equal a validation or test sentence": lambda line, letters: letters in unseen,
        "are in the corpus already": lambda line, letters: letters in known,
        "are over twice as long as any in the corpus": lambda line, letters: len(line) > longest,
        "lack the capitals that the corpus has": lambda line, letters: cased and line.islower(),
    }
    kept, images, counts = [], [], Counter[str]()
    for number, path in enumerate(files):
        lines = single_spaced(codec.in_own_form(list(read_lines(path))))
        names = (
            read_image_list(lists[number], str(path), len(lines)) if lists else [""] * len(lines)
        )
        rows = find_rows(names, stored, lists and lists[number])
        for line, name, row in zip(lines, names, rows, strict=True):
            if only_with_image and row == NO_IMAGE:
                counts["left out, as they have no image"] += 1
                continue
            letters = letters_of(line)
            if reason := next((r for r, holds in reasons.items() if holds(line, letters)), None):
                counts[f"left out, as they {reason}"] += 1
                continue
            if stop and line[-1].isalnum():  # or the model would learn to drop it
                line += stop
                counts["given a final stop"] += 1
            kept.append(line)
            images.append(name if row != NO_IMAGE else "")
    summary = [f"lines {what}: {count:,}" for what, count in counts.items()]
    if not kept:
        raise InputError(f"No line of {files[0]} is left: {'; '.join(summary)}.")
    job.write(LOG, [*summary, f"lines kept: {len(kept):,}"])
    job.write("text", kept)
    job.write("images", images)


def _final_stop(lines: Sequence[str]) -> str:
    """As they write it, if nearly all of them have one."""
    endings = Counter(line[-2:] if line[-2:-1] == " " else line[-1:] for line in lines)
    stop, count = endings.most_common(1)[0]
    return stop if count >= _NEARLY_ALL * len(lines) and not stop[-1].isalnum() else ""
