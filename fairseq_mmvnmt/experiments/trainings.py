"""The stage that trains one run of a system."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from fairseq_mmvnmt.ambiguity.table import read_table
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.models import Model, Run, kept_options
from fairseq_mmvnmt.experiments.more_data import Addition, only_with_image, with_more_data
from fairseq_mmvnmt.experiments.options import arguments, existing
from fairseq_mmvnmt.experiments.settings import Text
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan
from fairseq_mmvnmt.hashes import digest

RESULT, _LOG = "result.json", "train.log"  # from `mmvnmt train`; the first has how long it took
_TAKEN = "data", "seed", "start-from", "warm-start", "source-lang", "target-lang"


def trained(plan: Plan, run: Run, parent: Model | None, additions: Sequence[Addition]) -> Model:
    data, options = run.corpus.data, (parent.kept_options if parent else {}) | run.settings["train"]
    if table := options.get("ambiguity"):  # its faults show before any training
        if not isinstance(table, Text) or run.settings.get("only-with-image"):
            raise InputError(
                f"system.{run.system}: ambiguity takes a table's file, and no only-with-image."
            )
        read_table(existing(table)).check_languages(run.languages)
    repeats = 1
    if additions:
        data, repeats = with_more_data(plan, run, additions)
    if run.settings.get("only-with-image"):
        if not run.corpus.has_images:
            raise InputError(f"system.{run.system}: only-with-image needs features.")
        data, options["train-subset"] = only_with_image(plan, run, data, repeats)
    elif additions:
        options["upsample-primary"] = repeats
    command: list[Argument] = ["train", "--data", data, "-s", run.languages[0]]
    command += ["-t", run.languages[1], "--seed", str(run.seed)]
    command += ["--start-from", parent.path] if parent else []
    command += [*arguments(options, _TAKEN), "-o", "model", "--overwrite"]
    name, outputs = f"systems/{run.name}/train", ["model", RESULT, _LOG]
    folder = plan.add(name, _train, outputs, resumes=True, command=command)
    return Model([folder / "model"], kept_options(options), folder / _LOG)


def language_model(plan: Plan, run: Run) -> Path:
    """Of the corpus's target text. Systems that ask for the same one share it."""
    options = arguments(run.settings["language-model"], _TAKEN)
    command: list[Argument] = ["train", "--language-model", "--data", run.corpus.data]
    command += ["-t", run.languages[1], *options, "-o", "model", "--overwrite"]
    choices = digest([run.corpus.name, *map(str, options)])[:8]
    name, outputs = f"language_models/{run.languages[1]}.{choices}", ["model", RESULT, _LOG]
    return plan.add(name, _train, outputs, resumes=True, command=command) / "model"


def _train(job: Job, command: list[Argument]) -> None:
    """Keeps what the tables need, so that `model.work` and its checkpoint can be deleted."""
    job.mmvnmt(command)
    for name in (RESULT, _LOG):
        shutil.copyfile(job.folder / "model.work" / name, job.folder / name)
