"""A table's stages, which score its systems on each split, and gathering their results."""

import fnmatch
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.contrastive import contrasted
from fairseq_mmvnmt.experiments.corpora import Split
from fairseq_mmvnmt.experiments.models import Run, Translations, probed
from fairseq_mmvnmt.experiments.options import arguments
from fairseq_mmvnmt.experiments.rescorers import translations
from fairseq_mmvnmt.experiments.settings import Settings, named
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan
from fairseq_mmvnmt.experiments.systems import Systems
from fairseq_mmvnmt.experiments.trainings import RESULT
from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.training_log import read_validations

VERSION = 1
REPORT = "report.html"
_ALL, _WITH_IMAGE = "scores.json", "with_image.json"
_CROSS_VALIDATED = re.compile(r"([\d.]+)  rescored, \d+-fold cross-validated")
_TAKEN = "reference", "system", "compare", "report", "json", "source", "images", "log"


@dataclass(frozen=True)
class _Scored:
    """A split, before its stages have run."""

    split: Split
    folder: Path
    outputs: dict[str, list[Translations]]  # for each system, each run's


class Table:
    def __init__(
        self, name: str, settings: Settings, systems: Systems, sets: Settings, plan: Plan
    ) -> None:
        """`sets` are the experiment's contrastive ones."""
        self.name, self._settings, self._plan = name, settings, plan
        self._runs = {str(s): systems.runs(s) for s in settings.get("systems") or _alike(systems)}
        first = next(iter(self._runs.values()))[0]
        self._corpus, self._languages = first.corpus, first.languages
        for runs in self._runs.values():
            if runs[0].languages != first.languages:
                raise InputError(
                    f"table.{name}: {runs[0].system} and {first.system} differ in their languages."
                )
        for column in settings.get("columns", {}).values():
            for system in column:
                named(f"system in table.{name}", system, self._runs)
        patterns = settings.get("splits") or self._corpus.test_sets or ["valid"]
        splits = (s for p in patterns for s in fnmatch.filter(self._corpus.given, p) or [p])
        self._scored = [self._score(split) for split in dict.fromkeys(splits)]
        probe = settings.get("probe", True)
        self._probe = self._corpus.has_images and ("valid" if probe is True else probe)
        self._verdicts = {
            system: [probed(plan, r, r.corpus.split(self._probe)) for r in runs]
            for system, runs in self._runs.items()
            if self._probe and runs[0].translates_itself
        }
        chosen = {
            str(s): named("contrastive set", s, sets) for s in settings.get("contrastive", [])
        }
        self._contrasts = {
            system: {s: [contrasted(plan, run, s, chosen[s]) for run in runs] for s in chosen}
            for system, runs in self._runs.items()
            if runs[0].translates_itself
        }

    def results(self) -> dict[str, Any]:
        """Once the stages have run. Paths start from the work folder."""
        return {
            "version": VERSION,
            "title": self._settings.get("title", self.name),
            "languages": self._languages,
            "probed_on": self._probe if self._verdicts else None,
            "columns": self._settings.get("columns", {}),
            "systems": {name: self._facts(name, runs) for name, runs in self._runs.items()},
            "splits": {scored.split.name: self._scores(scored) for scored in self._scored},
        }

    def _score(self, name: str) -> _Scored:
        """Each system reads the split as its own corpus has it. The first's has the references."""
        split, words = self._corpus.split(name), list[Argument]()
        outputs = {
            system: [translations(self._plan, run, name) for run in runs]
            for system, runs in self._runs.items()
        }
        for system, found in outputs.items():
            words += ["--system", system, *(one.best for one in found)]
        for pair in self._settings.get("compare", []):
            if len(pair) != 2:
                raise InputError(f"table.{self.name}.compare takes pairs, not {pair}.")
            for system in pair:
                named(f"system in table.{self.name}", system, self._runs)
            words += ["--compare", *map(str, pair)]
        source, reference = (split.texts[language] for language in self._languages)
        folder = self._plan.add(
            f"tables/{self.name}/{name}",
            _evaluate,
            [_ALL, REPORT],
            shared=[*words, *split.image_options(), "-l", self._languages[1]],
            own=arguments(self._settings.get("evaluate", {}), _TAKEN),
            one_corpus=all(runs[0].corpus is self._corpus for runs in self._runs.values()),
            source=source,
            reference=reference,
            images=split.images,
            logs={
                system: [run.model.log for run in runs if run.model and run.model.log]
                for system, runs in self._runs.items()
                if runs[0].translates_itself
            },
        )
        return _Scored(split, folder, outputs)

    def _facts(self, system: str, runs: list[Run]) -> dict[str, Any]:
        seconds = []
        for output in self._scored[0].outputs[system]:
            stages = [s for s in self._plan.behind([output.best]) if RESULT in s.outputs]
            times = [_json(stage.folder / RESULT)["seconds"] for stage in stages]
            seconds.append(sum(times) if times else None)
        return {
            "label": runs[0].settings.get("label", system),
            "seeds": [run.seed for run in runs],
            "verdicts": [next(read_lines(path)) for path in self._verdicts.get(system, [])],
            "contrastive": {
                name: {key: [_json(path)[key] for path in paths] for key in ("accuracy", "follows")}
                for name, paths in self._contrasts.get(system, {}).items()
            },
            "training_seconds": seconds,
        }

    def _scores(self, scored: _Scored) -> dict[str, Any]:
        work, with_image = self._plan.work, scored.folder / _WITH_IMAGE
        return {
            "all": _json(scored.folder / _ALL),
            "with_image": _json(with_image) if with_image.exists() else None,
            "images": sum(map(bool, read_lines(scored.split.images))),
            "cross_validated_bleu": {
                system: [_cross_validated(one.tuning) for one in outputs if one.tuning]
                for system, outputs in scored.outputs.items()
                if outputs[0].tuning
            },
            "outputs": {
                system: [str(one.best.relative_to(work)) for one in outputs]
                for system, outputs in scored.outputs.items()
            },
            "report": str((scored.folder / REPORT).relative_to(work)),
        }


def plan_experiment(settings: Settings, plan: Plan, only: list[str]) -> list[Table]:
    """Fills the plan with every system and table, or with what the tables in `only` need."""
    systems, tables = Systems(settings, plan), settings["table"]
    if not systems.settings:
        raise InputError("The experiment has no system. Add one, as [system.NAME].")
    for name in () if only else systems.settings:
        systems.runs(name)
    chosen, sets = dict.fromkeys(only or tables), settings.get("contrastive", {})
    return [Table(name, named("table", name, tables), systems, sets, plan) for name in chosen]


def _alike(systems: Systems) -> list[str]:
    """Those with the first one's languages."""
    languages = {name: systems.runs(name)[0].languages for name in systems.settings}
    return [name for name, own in languages.items() if own == next(iter(languages.values()))]


def _evaluate(
    job: Job,
    shared: list[Argument],
    own: list[Argument],
    one_corpus: bool,
    source: Path,
    reference: Path,
    images: Path,
    logs: dict[str, list[Path]],
) -> None:
    command: list[Argument] = ["evaluate", "-r", reference, *shared, "--json"]
    if one_corpus:  # so the outputs' order and form are known, and a poor model's would look wrong
        tokenizer = bleu_tokenizer(read_lines(reference))
        command += ["--trust-order", "--case", "mixed", "--tokenize", tokenizer]
    command += own
    report: list[Argument] = ["--report", REPORT, "--source", source]
    for system, paths in logs.items():
        report += ["--log", system, *paths] if paths and all(map(_has_curve, paths)) else []
    job.mmvnmt([*command, *report, "-o", _ALL])
    if len(set(map(bool, read_lines(images)))) > 1:
        job.mmvnmt([*command, "--only-with-image", "-o", _WITH_IMAGE])


def _has_curve(log: Path) -> bool:
    try:
        return bool(read_validations(log))
    except InputError:  # it trained with --disable-validation
        return False


def _cross_validated(printed: Path) -> float:
    return float(_CROSS_VALIDATED.findall(printed.read_text("utf-8"))[0])


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
