"""Systems' translations beside their references, read from files and measured."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation import multi30k_form
from fairseq_mmvnmt.evaluation.meteor import Meteor, MeteorProcess, NoNormalizerError
from fairseq_mmvnmt.evaluation.metrics import (
    Measured,
    Metric,
    References,
    bleu_metric,
    edit_rate,
    text_metrics,
)
from fairseq_mmvnmt.evaluation.missing_words import MissingWords
from fairseq_mmvnmt.evaluation.multi30k_form import InMulti30kForm
from fairseq_mmvnmt.text.form.agreement import check_like_references, common_spelling
from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer
from fairseq_mmvnmt.text.form.description import FormEvidence
from fairseq_mmvnmt.text.form.order import check_order
from fairseq_mmvnmt.text.form.spelling import escape
from fairseq_mmvnmt.text.nbest.belonging import per_sentence_hint
from fairseq_mmvnmt.text.nbest.entries import without_subwords
from fairseq_mmvnmt.text.nbest.not_text import read_sentences
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from fairseq_mmvnmt.text.word_lists import read_word_list

logger = logging.getLogger(__name__)

METEOR, MISSING = "METEOR", "missing words"
_LONGEST_FOR_TER = 250  # words in a line; its search for shifts takes minutes on a whole document


@dataclass(frozen=True)
class Scoring:
    tokenize: str | None = None  # by default, as the references need
    case: str | None = None  # "lower" or "mixed"; by default mixed, if the files agree
    meteor: Path | None = None  # the jar
    language: str | None = None  # by default, the one in the first reference's name
    missing_words: bool = False
    word_list: Path | None = None
    per_sentence: int | None = None  # lines, in files that do not number their sentences
    check_order: bool = True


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
    evidence = FormEvidence(references[0])
    spaced = evidence.majority("spaced") is not False
    tokenize = scoring.tokenize or bleu_tokenizer(references[0])
    with_ter = _suits_ter([*references, *itertools.chain(*runs.values())], spaced)
    words = read_word_list(scoring.word_list) if scoring.word_list else None
    with ExitStack() as stack:
        meteors = _meteor_processes(reference_files[0], scoring, stack)

        def metrics_for(references: References, tokenize: str, lower: bool) -> dict[str, Metric]:
            return {
                **text_metrics(references, tokenize, lower),
                **({"TER": edit_rate(references, spaced)} if with_ter else {}),
                **{name: Meteor(process, references, lower) for name, process in meteors.items()},
            }

        metrics = metrics_for(references, tokenize, scoring.case == "lower")
        if spaced and evidence.majority("tokenized") is False:
            if language := _language(reference_files[0], scoring):
                theirs = [multi30k_form.converted(lines, language) for lines in references]
                for name, metric in metrics_for(theirs, "none", False).items():
                    metrics[f"{name} ({multi30k_form.NAME})"] = InMulti30kForm(metric, language)
            else:
                logger.info("for scores in Multi30k's form too, name the language with -l")
        if scoring.missing_words or words:
            whole = words and tokenize == "char"
            split = str if whole else bleu_metric(tokenize, False).tokenizer
            metrics[MISSING] = missing = MissingWords(references, split, words)
            if words and not missing.any_wanted():
                raise InputError(f"None of the words in {scoring.word_list} is in the references.")
        measured = {
            system: {name: list(map(metric, texts)) for name, metric in metrics.items()}
            for system, texts in runs.items()
        }
        yield Systems(references, runs, metrics, measured)


def _language(reference: Path, scoring: Scoring) -> str | None:
    return scoring.language or multi30k_form.language_in_name(reference)


def _suits_ter(texts: Sequence[Sequence[str]], spaced: bool) -> bool:
    longest = max(len(line.split() if spaced else line) for lines in texts for line in lines)
    if longest > _LONGEST_FOR_TER:
        logger.info(f"TER is left out, as a line has over {_LONGEST_FOR_TER} words")
    return longest <= _LONGEST_FOR_TER


def _meteor_processes(
    reference: Path, scoring: Scoring, stack: ExitStack
) -> dict[str, MeteorProcess]:
    processes: dict[str, MeteorProcess] = {}
    if scoring.meteor:
        if not (language := _language(reference, scoring)):
            raise InputError("--meteor needs --language.")
        with suppress(NoNormalizerError):
            for name, normalize in ((METEOR, False), (f"{METEOR} -norm", True)):
                process = MeteorProcess(scoring.meteor, language, normalize)
                processes[name] = stack.enter_context(closing(process))
    return processes


def _read(
    reference_files: Sequence[Path], files: Mapping[str, Sequence[Path]], scoring: Scoring
) -> tuple[References, dict[str, list[list[str]]]]:
    # Subwords are joined on both sides, so that a real "@@ " in the text still matches.
    references = [list(map(without_subwords, read_sentences(path))) for path in reference_files]
    origin, first = reference_files[0], references[0]
    if not any(line.strip() for line in first):
        raise InputError(f"{origin} is empty.")
    outputs, hints = {}, {}
    for path in dict.fromkeys(path for paths in files.values() for path in paths):
        lists = read_nbest(path, per_sentence=scoring.per_sentence)
        head = next(lists)
        outputs[path] = [found.entries[0].text for found in itertools.chain([head], lists)]
        hints[path] = per_sentence_hint(head, len(outputs[path]), len(first))
    texts = [*zip(reference_files, references, strict=True), *outputs.items()]
    while len(first) > min(len(lines) for _, lines in texts) and not first[-1].strip():
        first.pop()
    for path, lines in texts:
        if len(lines) < len(first) or any(line.strip() for line in lines[len(first) :]):
            raise InputError(
                f"{path} has {len(lines):,} sentences but {origin} has {len(first):,}."
                + (hints.get(path) or "\nThey must match line for line, and empty lines count.")
            )
        del lines[len(first) :]  # empty lines after the last sentence
    _bring_into_one_form(texts, scoring)
    return references, {name: [outputs[path] for path in paths] for name, paths in files.items()}


def _bring_into_one_form(texts: list[tuple[Path, list[str]]], scoring: Scoring) -> None:
    """In place. The first text is a reference, which the others follow."""
    evidence = [FormEvidence(lines) for _, lines in texts]
    if scoring.tokenize in (None, "none") and scoring.case != "mixed":
        _follow_multi30k_references(texts, evidence, scoring)
    respell, wanted = common_spelling(evidence), evidence[0].form()
    for (path, lines), own in zip(texts, evidence, strict=True):
        check_like_references(path, own.form(), wanted, not scoring.tokenize, not scoring.case)
        lines[:] = respell(lines)
    for path, lines in texts[1:] if scoring.check_order else ():
        check_order(path, lines, *texts[0], same_language=True)


def _follow_multi30k_references(
    texts: list[tuple[Path, list[str]]], evidence: list[FormEvidence], scoring: Scoring
) -> None:
    """If the first text has Multi30k's form, gives it to those that are raw. In place."""
    (origin, first), wanted = texts[0], evidence[0].form()
    raw = [i for i, own in enumerate(evidence) if own.form().tokenized is False]
    if not (raw and wanted.tokenized and wanted.lowercase and wanted.spaced):
        return
    if not (language := _language(origin, scoring)):
        if not scoring.tokenize:
            raise InputError(
                f"{texts[raw[0]][0]} is raw but the references are tokenised. Name their language "
                "with -l to bring it into Multi30k's form, or pass --tokenize 13a."
            )
    elif multi30k_form.has_multi30k_form(list(map(escape, first)), language):
        for i in raw:
            path, lines = texts[i]
            logger.info(f"{path} is scored in Multi30k's form, which the references have")
            lines[:] = multi30k_form.converted(lines, language)
            evidence[i] = FormEvidence(lines)
