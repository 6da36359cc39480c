"""A run of a system, and the stages that give its translations and its verdict."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.systems import Scoring, measure_systems
from fairseq_mmvnmt.experiments.corpora import Corpus, Split
from fairseq_mmvnmt.experiments.options import arguments, existing
from fairseq_mmvnmt.experiments.settings import Settings
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.reading import read_nbest

BEAM = 12
VERDICT = "verdict"
_TAKEN = "path", "data", "input", "source", "images", "image", "root", "samples"


@dataclass(frozen=True)
class Translations:
    best: Path
    nbest: Path
    tuning: Path | None = None  # what `rescore tune` printed, if it was tuned on these sentences


@dataclass(frozen=True)
class Model:
    """One exported model, or an ensemble."""

    members: list[Path]
    kept_options: Settings = field(default_factory=dict)
    log: Path | None = None  # of its training

    @property
    def path(self) -> Argument:
        return tuple(part for member in self.members for part in (":", member))[1:]

    def user_dir(self) -> list[Argument]:
        return arguments({k: v for k, v in self.kept_options.items() if k == "user-dir"})

    def options_on(self, split: Split) -> list[Argument]:
        own = arguments({k: v for k, v in self.kept_options.items() if k == "image-features"})
        return [*split.image_options(own[1] if own else None), *self.user_dir()]


@dataclass(frozen=True)
class Run:
    """A system with one of its seeds."""

    system: str
    seed: int
    corpus: Corpus
    languages: tuple[str, str]
    settings: Settings
    model: Model | None = None
    rescored: "list[Run]" = field(default_factory=list)
    weights: Path | None = None  # of the rescorer, whose `model` is its forward one

    @property
    def name(self) -> str:
        return f"{self.system}.{self.seed}"

    @property
    def translates_itself(self) -> bool:
        return self.model is not None and not self.rescored


def kept_options(training: Settings) -> Settings:
    """Those that every use of the model needs too."""
    return {key: training[key] for key in ("user-dir", "image-features") if training.get(key)}


def translate_command(run: Run, split: Split, search: Settings) -> list[Argument]:
    assert run.model is not None
    return [
        *("translate", "--path", run.model.path, "-i", split.texts[run.languages[0]]),
        *run.model.options_on(split),
        *["--tokenized"] * run.corpus.tokenized,
        *arguments(search, _TAKEN),
    ]


def translated(plan: Plan, run: Run, split: Split) -> Translations:
    own = run.settings.get("translate", {})
    search = {"beam": BEAM, "nbest": own.get("beam", BEAM)} | own
    command, best = [*translate_command(run, split, search), "-o", "nbest"], best_name(run)
    name = f"systems/{run.name}/translate-{split.name}"
    folder = plan.add(name, _translate, ["nbest", best], command=command, best=best)
    return Translations(folder / best, folder / "nbest")


def listed(plan: Plan, run: Run, split: Split) -> Translations:
    """For a system that is another toolkit's lists."""
    if not (given := run.settings["lists"].get(split.name)):
        raise InputError(f"system.{run.system} has no list for the split {split.name}.")
    name, best = f"systems/{run.name}/read-{split.name}", best_name(run)
    nbest, reference = existing(given), split.texts[run.languages[1]]
    folder = plan.add(name, _read_list, [best], nbest=nbest, reference=reference, best=best)
    return Translations(folder / best, nbest)


def best_name(run: Run) -> str:
    return f"output.{run.languages[1]}"


def probed(plan: Plan, run: Run, split: Split) -> Path:
    """The file that will hold the verdict."""
    assert run.model is not None
    source, reference = (split.texts[language] for language in run.languages)
    command: list[Argument] = ["probe", "--path", run.model.path, "-i", source, "-r", reference]
    command += [*run.model.options_on(split), *probe_options(run)]
    folder = plan.add(
        f"systems/{run.name}/probe-{split.name}",
        _probe,
        [VERDICT],
        command=[*command, "--json", "-o", "probe.json"],
        members=run.model.members,
        images=split.images,
    )
    return folder / VERDICT


def probe_options(run: Run) -> list[Argument]:
    own = run.settings.get("translate", {})
    return arguments({key: own[key] for key in ("beam", "source-mask") if key in own})


def _translate(job: Job, command: list[Argument], best: str) -> None:
    job.mmvnmt(command)
    job.write(best, [found.entries[0].text for found in read_nbest(job.folder / "nbest")])


def _read_list(job: Job, nbest: Path, reference: Path, best: str) -> None:
    """It is held to the references as `evaluate` would hold it."""
    with measure_systems([reference], {best: [nbest]}, Scoring()) as systems:
        job.write(best, systems.runs[best][0])


def _probe(job: Job, command: list[Argument], members: list[Path], images: Path) -> None:
    from fairseq_mmvnmt.portable.exported import manifest_of
    from fairseq_mmvnmt.probing.probe import MIN_IMAGES

    def takes_images(member: Path) -> bool:
        with manifest_of(member) as manifest:
            return any(one["description"]["image_width"] for one in manifest["members"])

    if not any(map(takes_images, members)):
        verdict = "not taken"
    elif len(set(read_lines(images)) - {""}) < MIN_IMAGES:
        verdict = "too few to tell"
    else:
        job.mmvnmt(command)
        verdict = json.loads((job.folder / "probe.json").read_bytes())["verdict"]
    job.write(VERDICT, [verdict])
