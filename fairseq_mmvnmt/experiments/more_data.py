"""Training pairs beyond the corpus's own, from text that one of the systems translates."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fairseq_mmvnmt.data.folder import FolderRecord, is_training
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.models import Run, translate_command
from fairseq_mmvnmt.experiments.more_text import chosen_text, held_out_files, letters_in, letters_of
from fairseq_mmvnmt.experiments.settings import Settings, fault
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan, run_command
from fairseq_mmvnmt.files import linked_copy
from fairseq_mmvnmt.text.lines import read_aligned, read_lines

_WEIGHTS = 0.01, 100


class Addition(NamedTuple):
    entry: Settings  # of `more-data`
    text: Settings
    translator: Run


def with_more_data(plan: Plan, run: Run, additions: Sequence[Addition]) -> tuple[Path, int]:
    """A data folder, and how often an epoch must repeat the real pairs for the weights to hold."""
    weights = [addition.entry.get("weight", 1) for addition in additions]
    if not all(_WEIGHTS[0] <= weight <= _WEIGHTS[1] for weight in weights):
        raise InputError(f"system.{run.system}: a weight must be from 0.01 to 100, not {weights}.")
    repeats, parts = math.ceil(round(1 / min(weights), 6)), []
    for (entry, text, translator), weight in zip(additions, weights, strict=True):
        chosen = chosen_text(
            plan, entry["text"], text, run.corpus, bool(run.settings.get("only-with-image"))
        )
        (language,) = chosen.texts
        if translator.languages[0] != language or {*translator.languages} != {*run.languages}:
            raise fault(
                entry["text"],
                f"{entry['text']} is in {language}, but {translator.system} translates "
                f"{'-'.join(translator.languages)}, and {run.system} {'-'.join(run.languages)}.",
            )
        beam = entry.get("beam", 1)
        command = translate_command(translator, chosen, {"beam": beam})
        command += ["-o", "output", "--overwrite"]
        name = f"texts/{chosen.name}/by-{translator.name}-beam{beam}"
        made = plan.add(name, run_command, ["output"], resumes=True, command=command) / "output"
        sides = chosen.texts | {translator.languages[1]: made}
        parts.append(
            {
                "sides": [sides[language] for language in run.languages],
                "images": chosen.images,
                "tag": str(entry.get("tag", "")),
                "copies": weight * repeats,
            }
        )
    folder = plan.add(
        f"systems/{run.name}/more-data",
        _add_pairs,
        ["data"],
        data=run.corpus.data,
        languages=run.languages,
        parts=parts,
        held_out=[held_out_files(run.corpus, language) for language in run.languages],
        seed=run.seed,
    )
    return folder / "data", repeats


def only_with_image(plan: Plan, run: Run, data: Path, repeats: int) -> tuple[Path, str]:
    """A copy of `data`, and its split that has just the training pairs with an image."""
    corpus, name = run.corpus, "with_image"
    command = ["prepare", "-s", corpus.languages[0], "-t", corpus.languages[1]]
    command += ["--tokenized"] * corpus.tokenized
    command += ["--split", f"{name}=pairs", "--images", f"{name}=pairs.images", "--accept-corpus"]
    owner = f"corpora/{corpus.name}" if data == corpus.data else f"systems/{run.name}"
    folder = plan.add(
        f"{owner}/only-with-image",
        _add_pairs_with_image,
        ["data"],
        data=data,
        languages=corpus.languages,
        repeats=repeats,
        command=[*command, "-o", "data"],
    )
    return folder / "data", name


def _add_pairs(
    job: Job,
    data: Path,
    languages: tuple[str, str],
    parts: list[dict[str, Any]],
    held_out: list[list[Path]],
    seed: int,
) -> None:
    from fairseq_mmvnmt.training.corpus import add_training_pairs

    copy, unseen, draws = (
        linked_copy(data, job.folder / "data"),
        list(map(letters_in, held_out)),
        random.Random(seed),
    )
    for part in parts:
        names = list(read_lines(part["images"]))
        sides = (read_aligned(path, len(names)) for path in part["sides"])
        pairs = [
            (f"{part['tag']} {source}".strip(), target, name)
            for source, target, name in zip(*sides, names, strict=True)
            if source and target
            if letters_of(source) not in unseen[0] and letters_of(target) not in unseen[1]
        ]
        whole, rest = divmod(round(part["copies"] * len(pairs)), len(pairs) or 1)
        add_training_pairs(copy, *languages, whole * pairs + draws.sample(pairs, rest))


def _add_pairs_with_image(
    job: Job, data: Path, languages: tuple[str, str], repeats: int, command: list[Argument]
) -> None:
    from fairseq_mmvnmt.training.corpus import pairs_with_stored_images

    linked_copy(data, job.folder / "data")
    record, pairs = FolderRecord.read(data), []
    for split in filter(is_training, record.splits if record else ()):
        kept = [pair for pair in pairs_with_stored_images(data, split, *languages) if pair[2]]
        pairs += kept * (repeats if split == "train" else 1)
    for column, ending in enumerate((*languages, "images")):
        job.write(f"pairs.{ending}", [pair[column] for pair in pairs])
    job.mmvnmt(command)
