"""The stages of a system that chooses among other systems' lists."""

from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.corpora import Split
from fairseq_mmvnmt.experiments.models import (
    Model,
    Run,
    Translations,
    best_name,
    listed,
    translated,
)
from fairseq_mmvnmt.experiments.options import arguments, existing
from fairseq_mmvnmt.experiments.settings import Settings, Text, named
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan, run_command
from fairseq_mmvnmt.experiments.trainings import language_model
from fairseq_mmvnmt.hashes import digest
from fairseq_mmvnmt.images.tables import without_id
from fairseq_mmvnmt.probing.contrastive_sets import read_contrastive_set
from fairseq_mmvnmt.text.lines import read_lines

TUNED_ON = "valid"
_PRINTED = "tuning"
_TAKEN = "nbest", "source", "reference", "data", "mapping", "images", "root", "contrastive", "seed"
_FOR_APPLYING = "image-mode", "no-cache", "user-dir"  # the weights file records `tune`'s others


def translations(plan: Plan, run: Run, split: str) -> Translations:
    """Of any kind of system."""
    stages = _rescored if run.rescored else translated if run.model else listed
    return stages(plan, run, run.corpus.split(split))


def tuned(plan: Plan, run: Run, forward: Run | None, backward: Run | None, sets: Settings) -> Path:
    """The weights file. `sets` are the experiment's contrastive ones."""
    split = run.corpus.split(TUNED_ON)
    command: list[Argument] = ["rescore", "tune", *_inputs(plan, run, split)]
    command += ["--reference", split.texts[run.languages[1]], "--seed", str(run.seed)]
    for option, one in (("--forward", forward), ("--backward", backward)):
        command += [option, one.model.path] if one and one.model else []
    if "mapping" in run.settings:
        assert forward and backward
        command += ["--mapping", _mapping(plan, run, forward, backward)]
    if "language-model" in run.settings:
        command += ["--language-model", language_model(plan, run)]
    own = run.settings.get("tune", {})
    if bool(own.get("image-text-model")) > bool(run.settings.get("photographs")):
        raise InputError(f"system.{run.system}: an image-text-model needs photographs, a folder.")
    if name := run.settings.get("contrastive"):
        command += _contrastive(plan, run, name, named("contrastive set", name, sets))
        own = {"languages": list(run.languages)} | own
    # A Hugging Face model may take the place of one that the system does not name.
    command += [*arguments(own, [*_TAKEN, *run.settings]), "-o", "weights.json"]
    stage, outputs = f"systems/{run.name}/tune", ["weights.json", _PRINTED]
    return plan.add(stage, run_command, outputs, command=command, printed=_PRINTED) / outputs[0]


def _rescored(plan: Plan, run: Run, split: Split) -> Translations:
    assert run.weights is not None
    command: list[Argument] = ["rescore", "apply", *_inputs(plan, run, split)]
    own = run.settings.get("tune", {})
    command += arguments({key: own[key] for key in _FOR_APPLYING if key in own})
    command += ["--weights", run.weights, "--reranked", "nbest", "-o", best := best_name(run)]
    name = f"systems/{run.name}/rescore-{split.name}"
    folder = plan.add(name, run_command, ["nbest", best], command=command)
    tuning = run.weights.with_name(_PRINTED) if split.name == TUNED_ON else None
    return Translations(folder / best, folder / "nbest", tuning)


def _inputs(plan: Plan, run: Run, split: Split) -> list[Argument]:
    """Each list's own stage has seen to its order, and a poor model's would look wrong."""
    lists = [translations(plan, one, split.name) for one in run.rescored]
    words: list[Argument] = [word for one in lists for word in ("--nbest", one.nbest)]
    images = (run.model or Model([])).options_on(split)
    if given := run.settings.get("photographs"):  # the later --images counts
        inputs = {"listed": run.corpus.image_list(split.name), "root": existing(given)}
        name = f"corpora/{run.corpus.name}/photographs-{split.name}.{digest(str(given))[:8]}"
        folder = plan.add(name, _list_photographs, ["images"], False, **inputs)
        images += ["--images", folder / "images", "--root", inputs["root"]]
    return [*words, "--source", split.texts[run.languages[0]], *images, "--trust-order"]


def _list_photographs(job: Job, listed: Path, root: Path) -> None:
    """A sentence whose photograph is missing has no image."""
    names = [line.strip() for line in read_lines(listed)]
    job.write("images", [name * (root / without_id(name)).is_file() for name in names])


def _contrastive(plan: Plan, run: Run, name: str, folder: Text) -> list[Argument]:
    """The set, and each system's list for it if all of them are models. They see no image."""
    given = read_contrastive_set(existing(folder), *run.languages)
    words: list[Argument] = ["--contrastive", given.folder]
    if len(given.parts) == 1 and all(one.translates_itself for one in run.rescored):
        texts = {run.languages[0]: given.parts[0].sources.path}
        split = Split(f"contrastive-{name}", texts, given.image_list, None)
        for one in run.rescored:
            words += ["--contrastive-nbest", translated(plan, one, split).nbest]
    return words


def _mapping(plan: Plan, run: Run, forward: Run, backward: Run) -> Path:
    """Between each ensemble's first member. Systems that ask for the same one share it."""
    assert forward.model and backward.model
    options = arguments(run.settings["mapping"], [*_TAKEN, "forward", "backward"])
    command: list[Argument] = ["rescore", "map", "--data", run.corpus.data, *options]
    command += ["--forward", forward.model.members[0], "--backward", backward.model.members[0]]
    command += [*forward.model.user_dir(), "-o", "mapping.npz"]
    choices = digest([run.corpus.name, *map(str, options)])[:8]
    name = f"mappings/{forward.name}+{backward.name}.{choices}"
    return plan.add(name, run_command, ["mapping.npz"], command=command) / "mapping.npz"
