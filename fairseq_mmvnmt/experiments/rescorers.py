"""The stages of a system that chooses among other systems' lists."""

from pathlib import Path

from fairseq_mmvnmt.experiments.corpora import Split
from fairseq_mmvnmt.experiments.models import (
    Model,
    Run,
    Translations,
    best_name,
    listed,
    translated,
)
from fairseq_mmvnmt.experiments.options import arguments
from fairseq_mmvnmt.experiments.stage import Argument, Plan, run_command
from fairseq_mmvnmt.hashes import digest

TUNED_ON = "valid"
_PRINTED = "tuning"
_TAKEN = "nbest", "source", "reference", "forward", "backward", "data", "mapping", "images", "seed"


def translations(plan: Plan, run: Run, split: str) -> Translations:
    """Of any kind of system."""
    stages = _rescored if run.rescored else translated if run.model else listed
    return stages(plan, run, run.corpus.split(split))


def tuned(plan: Plan, run: Run, forward: Run | None, backward: Run | None) -> Path:
    """The weights file."""
    split = run.corpus.split(TUNED_ON)
    command: list[Argument] = ["rescore", "tune", *_inputs(plan, run, split)]
    command += ["--reference", split.texts[run.languages[1]], "--seed", str(run.seed)]
    for option, one in (("--forward", forward), ("--backward", backward)):
        command += [option, one.model.path] if one and one.model else []
    if "mapping" in run.settings:
        assert forward and backward
        command += ["--mapping", _mapping(plan, run, forward, backward)]
    command += [*arguments(run.settings.get("tune", {}), _TAKEN), "-o", "weights.json"]
    name, outputs = f"systems/{run.name}/tune", ["weights.json", _PRINTED]
    return plan.add(name, run_command, outputs, command=command, printed=_PRINTED) / outputs[0]


def _rescored(plan: Plan, run: Run, split: Split) -> Translations:
    assert run.weights is not None
    command: list[Argument] = ["rescore", "apply", *_inputs(plan, run, split)]
    # The weights file records the rest of `tune`'s options.
    own = run.settings.get("tune", {})
    command += arguments({key: own[key] for key in ("image-mode", "no-cache") if key in own})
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
    return [*words, "--source", split.texts[run.languages[0]], *images, "--trust-order"]


def _mapping(plan: Plan, run: Run, forward: Run, backward: Run) -> Path:
    """Between each ensemble's first member. Systems that ask for the same one share it."""
    assert forward.model and backward.model
    options = arguments(run.settings["mapping"], _TAKEN)
    command: list[Argument] = ["rescore", "map", "--data", run.corpus.data, *options]
    command += ["--forward", forward.model.members[0], "--backward", backward.model.members[0]]
    command += [*forward.model.user_dir(), "-o", "mapping.npz"]
    choices = digest([run.corpus.name, *map(str, options)])[:8]
    name = f"mappings/{forward.name}+{backward.name}.{choices}"
    return plan.add(name, run_command, ["mapping.npz"], command=command) / "mapping.npz"
