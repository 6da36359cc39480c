"""A corpus's stages: its features, its data folder, and the splits that are translated."""

from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.data.folder import is_training, needs_target
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.options import arguments, existing
from fairseq_mmvnmt.experiments.settings import Settings, Text, fault, named
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan, run_command
from fairseq_mmvnmt.files import linked_copy
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.store import STORE_NAME, ImageStore
from fairseq_mmvnmt.images.tables import NO_IMAGE, read_image_list, rows_of_names
from fairseq_mmvnmt.text.lines import OPENERS, read_aligned, read_lines
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k

_ARRAY_NAMES = "{}.npy", "{}-resnet50-avgpool.npy"  # the second is Multi30k's own
_TAKEN = "source-lang", "target-lang", "train", "valid", "test", "split", "images", "features"


@dataclass(frozen=True)
class GivenSplit:
    """The user's files."""

    texts: dict[str, Path]  # by language
    images: Path | None
    array: Path | None  # a .npy with a row for each sentence


@dataclass(frozen=True)
class Split:
    """Ready to be translated and scored."""

    name: str
    texts: dict[str, Path]  # by language
    images: Path  # an empty line for each sentence whose image has no features
    features: Path | None

    def image_options(self, features: Argument | None = None) -> list[Argument]:
        if not (features := features or self.features):
            return []
        return ["--images", self.images, "--image-features", features]


class Corpus:
    def __init__(self, name: str, settings: Settings, plan: Plan) -> None:
        self.name, self._settings, self._plan = name, settings, plan
        splits = settings.get("splits", {})
        if not ({"source", "target"} <= settings.keys() and {"train", "valid"} <= splits.keys()):
            raise InputError(f"corpus.{name} needs source, target, splits.train and splits.valid.")
        self.languages = str(settings["source"]), str(settings["target"])
        self._options = settings.get("prepare", {})
        self.tokenized = bool(self._options.get("tokenize") or self._options.get("tokenized"))
        self._features = existing(settings["features"]) if settings.get("features") else None
        self._in_arrays = bool(self._features and any(self._features.glob("*.npy")))
        found = {split: self._given(split, own) for split, own in splits.items()}
        self.given = {split: files for split, files in found.items() if files}
        self.test_sets = [split for split in self.given if not needs_target(split)]
        self.held_out = [split for split in self.given if not is_training(split)]
        self._has_store = bool(self._features and not self._in_arrays)
        self.has_images = self._has_store or bool(self.given["train"].array)
        self.data = self._prepared()

    def split(self, name: str) -> Split:
        given = named(f"split of {self.name}", name, self.given)
        features = given.array or (self.data / STORE_NAME if self.has_images else None)
        texts = {language: f"text.{language}" for language in self.languages}
        folder = self._plan.add(
            f"corpora/{self.name}/split-{name}",
            _copy_split,
            [*texts.values(), "images"],
            texts=given.texts,
            tokenize=bool(self._options.get("tokenize")),
            images=given.images,
            features=features,
        )
        return Split(name, {k: folder / v for k, v in texts.items()}, folder / "images", features)

    def image_list(self, split: str) -> Path:
        """The user's own, which names images whether or not they have features."""
        if not (listed := self._settings["splits"][split].get("images")):
            raise InputError(
                f"corpus.{self.name}.splits.{split} needs images, for its photographs."
            )
        return existing(listed)

    def _given(self, split: str, settings: Settings) -> GivenSplit | None:
        if "text" not in settings:
            raise InputError(f"corpus.{self.name}.splits.{split} needs text, its files' prefix.")
        prefix: Text = settings["text"]
        texts = {}
        for language in self.languages:
            names = (Path(f"{prefix.path}.{language}{ending}") for ending in ("", *OPENERS))
            if path := next(filter(Path.is_file, names), None):
                texts[language] = path
            elif settings.get("optional") and not needs_target(split):
                return None
            else:
                raise fault(prefix, f"{prefix.path}.{language} does not exist, nor as .gz or .xz.")
        array = existing(settings["features"]) if settings.get("features") else None
        if self._features and self._in_arrays and not array:
            stems = prefix.path.name.partition(".")[0], split
            paths = [self._features / name.format(stem) for stem in stems for name in _ARRAY_NAMES]
            array = next(filter(Path.is_file, paths), None)
            if not array and needs_target(split):
                raise InputError(
                    f"{self._features} has neither {paths[0].name} nor {paths[1].name}. If one "
                    ".npy holds the images of all splits, name that file as the features."
                )
        listed = settings.get("images") if array or self._features else None
        if listed and settings.get("optional") and not listed.path.exists():
            listed = None
        return GivenSplit(texts, existing(listed) if listed else None, array)

    def _prepared(self) -> Path:
        """Test sets stay out of it, so that a new one retrains nothing."""
        command: list[Argument] = ["prepare", "-s", self.languages[0], "-t", self.languages[1]]
        splits = {split: given for split, given in self.given.items() if needs_target(split)}
        for split, given in splits.items():
            command += ["--split", f"{split}=given/{split}"]
            command += ["--images", (f"{split}=", given.images)] if given.images else []
            command += ["--features", (f"{split}=", given.array)] if given.array else []
        command += [*self._feature_options(), *arguments(self._options, _TAKEN), "-o", "data"]
        texts = {split: given.texts for split, given in splits.items()}
        name = f"corpora/{self.name}/prepare"
        data = self._plan.add(name, _prepare, ["data"], command=command, texts=texts) / "data"
        if not self._settings.get("invented-names"):
            return data
        name = f"corpora/{self.name}/invent-names"
        return self._plan.add(name, _invent, ["data"], data=data, languages=self.languages) / "data"

    def _feature_options(self) -> list[Argument]:
        features, extractor = self._features, self._settings.get("extractor")
        recorded: list[Argument] = ["--extractor", str(extractor)] if extractor else []
        if not features or self._in_arrays:
            return recorded if self.has_images else []
        if features.suffix == ".npy":
            if not (names := features.with_suffix(".txt")).is_file():
                raise InputError(f"{features} needs the names of its rows, in {names}.")
            return ["--features", features, "--feature-names", names, *recorded]
        if features.is_dir():
            command = ["features", "extract", features, *(["--model", extractor] * bool(extractor))]
            if patches := self._settings.get("patches"):
                command += ["--patches"] if patches is True else ["--grid", str(patches)]
            command += ["-o", STORE_NAME, "--overwrite"]
            name = f"corpora/{self.name}/extract"
            folder = self._plan.add(name, run_command, [STORE_NAME], resumes=True, command=command)
            features = folder / STORE_NAME
        return ["--features", features]


def _prepare(job: Job, command: list[Argument], texts: dict[str, dict[str, Path]]) -> None:
    """`prepare` takes a prefix, which is no file. So the files are linked under one."""
    (job.folder / "given").mkdir()
    for split, files in texts.items():
        for language, path in files.items():
            ending = path.suffix if path.suffix in OPENERS else ""
            (job.folder / "given" / f"{split}.{language}{ending}").symlink_to(path)
    try:
        job.mmvnmt(command)
    except InputError as error:
        message = str(error)
        for link in sorted((job.folder / "given").iterdir(), reverse=True):
            message = message.replace(f"given/{link.name}", str(link.readlink()))
        raise InputError(message) from None


def _invent(job: Job, data: Path, languages: tuple[str, str]) -> None:
    from fairseq_mmvnmt.training.corpus import add_copying_pairs

    add_copying_pairs(linked_copy(data, job.folder / "data"), *languages, seed=1)


def _copy_split(
    job: Job, texts: dict[str, Path], tokenize: bool, images: Path | None, features: Path | None
) -> None:
    origin = next(iter(texts.values()))
    count = sum(1 for _ in read_lines(origin))
    for language, path in texts.items():
        lines = read_aligned(path, count)
        job.write(
            f"text.{language}", [*tokenize_like_multi30k(lines, language)] if tokenize else lines
        )
    names = read_image_list(images, str(origin), count) if images else [""] * count
    if features and features.suffix == ".npy":
        rows = ImageSource(features).of_input(count, origin, ()).rows
        names = names if images else [f"row{row}" for row in rows]
    else:
        rows = rows_of_names(names, ImageStore(features).rows if features else {})
    job.write(
        "images", [name * bool(row != NO_IMAGE) for name, row in zip(names, rows, strict=True)]
    )
