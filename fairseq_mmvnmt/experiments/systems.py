"""From an experiment's settings to its systems, each with a run for each of its seeds."""

from dataclasses import replace

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments import rescorers
from fairseq_mmvnmt.experiments.corpora import Corpus
from fairseq_mmvnmt.experiments.models import Model, Run, kept_options
from fairseq_mmvnmt.experiments.more_data import Addition
from fairseq_mmvnmt.experiments.options import existing
from fairseq_mmvnmt.experiments.settings import Settings, Text, fault, named
from fairseq_mmvnmt.experiments.stage import Plan
from fairseq_mmvnmt.experiments.trainings import trained

# What a system may be, and the keys that go with each.
_KINDS = {
    "model": ["train", "start-from", "more-data", "only-with-image"],  # it stands in for those
    "train": ["start-from", "more-data", "only-with-image"],
    "ensemble": [],
    "rescore": [
        "forward",
        "backward",
        "mapping",
        "language-model",
        "photographs",
        "contrastive",
        "tune",
    ],
    "lists": [],
}
_COMMON_KEYS = "like", "label", "corpus", "seeds", "reverse", "translate"
_EVERY_SEED = ".*"


class Systems:
    def __init__(self, settings: Settings, plan: Plan) -> None:
        self.settings: Settings = settings.get("system", {})
        self._all, self._plan = settings, plan
        self._corpora: dict[str, Corpus] = {}
        self._runs: dict[str, list[Run]] = {}

    def runs(self, name: str, within: tuple[str, ...] = ()) -> list[Run]:
        """Adds the stages that make them to the plan."""
        if name in within:
            raise fault(name, f"{name} is built on itself: {' -> '.join([*within, name])}.")
        if name not in self._runs:
            settings = named("system", name, self.settings)
            kind = _kind(name, settings)
            parents = {p: self._named(p, (*within, name)) for p in _parents(kind, settings)}
            first = next(iter(parents.values()))[0] if parents else None
            corpus = self._corpus(name, settings, first)
            follows = kind != "train" or "start-from" in settings  # and not a translator of text
            reverse = follows and first is not None and first.languages == corpus.languages[::-1]
            source, target = corpus.languages[:: -1 if settings.get("reverse", reverse) else 1]
            seeds = [1] if kind in ("model", "lists") else _seeds(name, settings, parents)
            bare = (Run(str(name), seed, corpus, (source, target), settings) for seed in seeds)
            self._runs[name] = [self._built(kind, run) for run in bare]
        return self._runs[name]

    def _corpus(self, system: str, settings: Settings, parent: Run | None) -> Corpus:
        corpora = self._all.get("corpus", {})
        only = next(iter(corpora)) if len(corpora) == 1 else None
        if not (name := settings.get("corpus") or (parent.corpus.name if parent else only)):
            raise InputError(f"system.{system} must name its corpus, unless there is exactly one.")
        if name not in self._corpora:
            self._corpora[name] = Corpus(str(name), named("corpus", name, corpora), self._plan)
        return self._corpora[name]

    def _built(self, kind: str, run: Run) -> Run:
        settings = run.settings
        if kind == "model":
            if not (path := existing(settings["model"])).is_dir():
                raise fault(settings["model"], f"{path} is not a folder. Use `mmvnmt export`.")
            return replace(run, model=Model([path], kept_options(settings.get("train", {}))))
        if kind == "train":
            return replace(run, model=self._trained(run))
        if kind == "ensemble":
            return replace(run, model=self._ensemble(run))
        return self._rescorer(run) if kind == "rescore" else run

    def _trained(self, run: Run) -> Model:
        additions = []
        for entry in run.settings.get("more-data", []):
            text = named("text", entry["text"], self._all.get("text", {}))
            translator = _with_model(self._partner(entry["translated-by"], run), run)
            additions.append(Addition(entry, text, translator))
        start = run.settings.get("start-from")
        parent = _model_for(run, self._partner(start, run)) if start else None
        return trained(self._plan, run, parent, additions)

    def _ensemble(self, run: Run) -> Model:
        models = [
            _model_for(run, member)
            for name in run.settings["ensemble"]
            for member in (
                self._named(name) if name.endswith(_EVERY_SEED) else [self._partner(name, run)]
            )
        ]
        kept = {key: value for model in models for key, value in model.kept_options.items()}
        return Model([path for model in models for path in model.members], kept)

    def _rescorer(self, run: Run) -> Run:
        settings = run.settings
        forward, backward = (
            _with_model(self._partner(settings[key], run), run) if key in settings else None
            for key in ("forward", "backward")
        )
        if "mapping" in settings and not (forward and backward):
            raise InputError(f"system.{run.system}: a mapping needs forward and backward.")
        rescored = [_alike(self._partner(name, run), run) for name in settings["rescore"]]
        run = replace(run, model=_model_for(run, forward) if forward else None, rescored=rescored)
        sets = self._all.get("contrastive", {})
        return replace(run, weights=rescorers.tuned(self._plan, run, forward, backward, sets))

    def _named(self, reference: Text, within: tuple[str, ...] = ()) -> list[Run]:
        """NAME and NAME.* are all of a system's runs, and NAME.SEED is one."""
        name, _, seed = reference.partition(".")
        runs = self.runs(Text.of(name, reference.origin, reference.folder), within)
        if seed in ("", "*"):
            return runs
        return [named(f"run of {name}", reference, {run.name: run for run in runs})]

    def _partner(self, reference: Text, run: Run) -> Run:
        """The run with `run`'s seed, or else the only one."""
        runs = self._named(reference)
        for other in runs:
            if other.seed == run.seed or len(runs) == 1:
                return other
        raise fault(reference, f"{run.name} needs {reference} with its own seed, or with one.")


def _kind(name: str, settings: Settings) -> str:
    if not (kind := next(filter(settings.__contains__, _KINDS), None)):
        raise InputError(f"system.{name} needs one of {', '.join(_KINDS)}.")
    if odd := settings.keys() - {kind, *_KINDS[kind], *_COMMON_KEYS}:
        raise InputError(f"system.{name} has {kind}, so it cannot have {min(odd)}.")
    if settings[kind] == []:
        raise InputError(f"system.{name}.{kind} is empty.")
    if any({"text", "translated-by"} - entry.keys() for entry in settings.get("more-data", [])):
        raise InputError(f"system.{name}: each of more-data needs text and translated-by.")
    return kind


def _parents(kind: str, settings: Settings) -> list[Text]:
    if kind == "model":
        return []
    return [
        *settings.get("ensemble", []),
        *settings.get("rescore", []),
        *(settings[key] for key in ("start-from", "forward", "backward") if key in settings),
        *(entry["translated-by"] for entry in settings.get("more-data", [])),
    ]


def _seeds(name: str, settings: Settings, parents: dict[Text, list[Run]]) -> list[int]:
    """By default, those of the parent that has the most. An ensemble of seeds is one run."""
    apart = (runs for reference, runs in parents.items() if not reference.endswith(_EVERY_SEED))
    seeds = settings.get("seeds", [run.seed for run in max(apart, key=len, default=[])] or [1])
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= seed < 2**32 for seed in seeds):
        raise InputError(f"system.{name}.seeds must be different numbers from 0 up, not {seeds}.")
    return sorted(seeds)


def _with_model(other: Run, user: Run) -> Run:
    if not other.translates_itself:
        raise InputError(f"system.{user.system} needs a model, and {other.system} is not one.")
    return other


def _alike(other: Run, user: Run) -> Run:
    if other.languages != user.languages:
        ours, theirs = "-".join(user.languages), "-".join(other.languages)
        raise InputError(f"system.{user.system} translates {ours}, but {other.system} {theirs}.")
    return other


def _model_for(user: Run, other: Run) -> Model:
    model = _alike(_with_model(other, user), user).model
    assert model is not None
    return model
