"""Systems' translations beside their references, read from files and measured."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation import text_form
from fairseq_mmvnmt.evaluation.meteor import Meteor, MeteorProcess, NoNormalizerError
from fairseq_mmvnmt.evaluation.metrics import Measured, Metric, References, text_metrics
from fairseq_mmvnmt.evaluation.missing_words import MissingWords
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import without_subwords
from fairseq_mmvnmt.text.nbest.reading import read_nbest

METEOR, MISSING = "METEOR", "missing words"


@dataclass(frozen=True)
class Scoring:
    tokenize: str | None = None  # by default, as the references need
    case: str | None = None  # "lower" or "mixed"; by default mixed, if the files agree
    meteor: Path | None = None  # the jar
    language: str = ""  # for METEOR
    missing_words: bool = False
    word_list: Path | None = None


@dataclass(frozen=True)
class Systems:
    references: References
    runs: dict[str, list[list[str]]]  # for each system, each run's translations
    metrics: dict[str, Metric]
    measured: dict[str, dict[str, list[Measured]]]  # for each system and metric, each run

    @property
    def sentences(self) -> int:
        return len(self.references[0])


@contextmanager
def measure_systems(
    reference_files: Sequence[Path], files: Mapping[str, Sequence[Path]], scoring: Scoring
) -> Iterator[Systems]:
    """METEOR can be asked for scores until the block ends."""
    references, runs = _read(reference_files, files, scoring)

    lowercase = scoring.case == "lower"
    tokenize = scoring.tokenize or text_form.guess_tokenizer(references[0])
    standard = text_metrics(references, tokenize, lowercase)
    metrics: dict[str, Metric] = dict(standard)
    words = _word_list(scoring.word_list) if scoring.word_list else None
    with ExitStack() as processes:
        if jar := scoring.meteor:
            with suppress(NoNormalizerError):
                for name, normalize in ((METEOR, False), (f"{METEOR} -norm", True)):
                    process = MeteorProcess(jar, scoring.language, normalize)
                    processes.enter_context(closing(process))
                    metrics[name] = Meteor(process, references, lowercase)
        if scoring.missing_words or words:
            metrics[MISSING] = MissingWords(references, standard["BLEU"].metric.tokenizer, words)
        measured = {
            system: {name: list(map(metric, texts)) for name, metric in metrics.items()}
            for system, texts in runs.items()
        }
        if words and not next(iter(measured.values()))[MISSING][0].statistics.any():
            raise InputError(f"None of the words in {scoring.word_list} is in the references.")
        yield Systems(references, runs, metrics, measured)


def _read(
    reference_files: Sequence[Path], files: Mapping[str, Sequence[Path]], scoring: Scoring
) -> tuple[References, dict[str, list[list[str]]]]:
    # Subwords are joined on both sides, so that a real "@@ " in the text still matches.
    references = [list(map(without_subwords, read_lines(path))) for path in reference_files]
    origin, first = reference_files[0], references[0]
    if not any(line.strip() for line in first):
        raise InputError(f"{origin} is empty.")
    if scoring.tokenize is None:
        text_form.check_spaced(origin, first)
    outputs = {
        path: [found.entries[0].text for found in read_nbest(path)]
        for paths in files.values()
        for path in paths
    }
    texts = [*zip(reference_files, references, strict=True), *outputs.items()]
    while len(first) > min(len(lines) for _, lines in texts) and not first[-1].strip():
        first.pop()
    for path, lines in texts:
        if len(lines) < len(first) or any(line.strip() for line in lines[len(first) :]):
            raise InputError(
                f"{path} has {len(lines):,} sentences but {origin} has {len(first):,}.\n"
                "They must match line for line, and empty lines count."
            )
        del lines[len(first) :]  # empty lines after the last sentence
        text_form.check_alike(path, lines, first, not scoring.tokenize, not scoring.case)
    return references, {name: [outputs[path] for path in paths] for name, paths in files.items()}


def _word_list(path: Path) -> list[str]:
    if not (words := [word for line in read_lines(path) for word in line.split()]):
        raise InputError(f"{path} holds no words.")
    return words
