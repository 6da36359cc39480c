"""`Translator` beside CTranslate2, what its short cuts change, and the command's cold start."""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import sacrebleu

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.images.store import STORE_NAME
from fairseq_mmvnmt.portable.exported import read_exported
from fairseq_mmvnmt.portable.loading import saved_languages
from fairseq_mmvnmt.text.lines import read_lines
from scripts.benchmarks import ctranslate
from scripts.benchmarks.duel import Round, Side, Work, duel
from scripts.benchmarks.printing import ratio, spread, table

BEAMS = 5, 12
Translate = Callable[[Sequence[str], int], list[str]]


def validation_text(data: Path, model: Path) -> list[list[str]]:
    """The sources and the references."""
    languages = saved_languages(model, None)
    return [list(read_lines(data / f"valid.{language}")) for language in languages]


def ours(model: Path, exact: bool) -> Translate:
    translator = Translator.load(model, device="cpu", exact=exact)
    return lambda sentences, beam: translator.translate(sentences, beam=beam)


def translating(
    load: Callable[[], Translate], sources: list[str], beam: int, count: int, in_a_call: int
) -> Round:
    translate = load()

    def of_round(number: int) -> Callable[[], Work]:
        chosen = [sources[i % len(sources)] for i in range(number * count, (number + 1) * count)]

        def run() -> Work:
            calls = (chosen[start : start + in_a_call] for start in range(0, count, in_a_call))
            found = [line for sentences in calls for line in translate(sentences, beam)]
            return Work(count, lambda: found)

        return run

    return of_round


def time_beside_peer(args: argparse.Namespace) -> Iterator[str]:
    if args.peer is None or not importlib.util.find_spec("ctranslate2"):
        yield "\nCTranslate2 is left out, as it needs --peer and `make peers`."
        return
    sources, target = validation_text(args.data, args.model)[0], read_exported(args.peer).target
    with tempfile.TemporaryDirectory() as folder:
        ctranslate.convert(args.peer, args.data, Path(folder))
        peer = partial(ctranslate.translator, args.peer, Path(folder))
        loaders = {
            "ours": partial(ours, args.model, False),
            "CTranslate2": partial(peer, False, args.threads, args.peer_batch_size),
            "with its shortlist": partial(peer, True, args.threads, args.peer_batch_size),
            **({"ours, exact": partial(ours, args.model, True)} if args.exact else {}),
        }
        for count, in_a_call in (args.sentences, args.sentences), (args.sentences // 8, 1):
            for beam in BEAMS:
                sides: dict[str, Side] = {
                    name: partial(translating, load, sources, beam, count, in_a_call)
                    for name, load in loaders.items()
                }
                results = duel(sides, args.rounds, args.threads)
                yield from table(f"Beam {beam}, {in_a_call} in a call, sentences a second", results)
                lengths = {
                    name: statistics.mean(map(len, target.encode(result.outputs)))
                    for name, result in results.items()
                }
                shown = ", ".join(f"{length:.1f}" for length in lengths.values())
                yield f"  subwords in a translation: {shown}"
                yield "  in subwords a second:"
                written = {
                    name: replace(result, rates=[rate * lengths[name] for rate in result.rates])
                    for name, result in results.items()
                }
                for other in list(loaders)[1:]:
                    yield from ratio(written, "ours", other)


def compare_with_exact(args: argparse.Namespace) -> Iterator[str]:
    sources, references = validation_text(args.data, args.model)
    store = args.data / STORE_NAME
    quick = Translator.load(
        args.model, device="cpu", tokenized=True, image_features=store if store.exists() else None
    )
    settings: dict[str, list[str | None] | None] = {"no images": None}
    if quick.engine.image_needs(quick.conditions):
        settings["images"] = [name or None for name in read_lines(args.data / "valid.images")]
    tokenizer = "none" if quick.engine.target.style.form.tokenized else "13a"
    bleu = sacrebleu.BLEU(tokenize=tokenizer, force=True, references=[references])
    yield f"\nShort cuts against --exact, on {len(sources):,} sentences"
    for setting, images in settings.items():
        for beam in BEAMS:
            both = [
                translator.translate(sources, images, beam=beam)
                for translator in (quick, replace(quick, exact=True))
            ]
            same = statistics.mean(a == b for a, b in zip(*both, strict=True))
            scores = " and ".join(f"{bleu.corpus_score(found, None).score:.2f}" for found in both)
            yield f"  beam {beam}, {setting}: {same:.1%} the same, BLEU {scores}"


def time_cold_start(args: argparse.Namespace) -> Iterator[str]:
    command = [sys.executable, "-m", "fairseq_mmvnmt", "translate", "--cpu", "--path", args.model]
    sentence, seconds = validation_text(args.data, args.model)[0][0], []
    for _ in range(args.rounds):
        start = time.perf_counter()
        subprocess.run([*command, sentence], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    yield f"\nmmvnmt translate, one sentence, seconds: {spread(seconds, '.2f')}"


JOBS = {"peer": time_beside_peer, "short-cuts": compare_with_exact, "cold-start": time_cold_start}


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.benchmarks.translator", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the models were trained on")
    parser.add_argument("--model", type=Path, required=True, help="ours, exported")
    parser.add_argument("--peer", type=Path, help="an exported mmt_transformer --readout plain")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--exact", action="store_true", help="also time ours with no short cuts")
    for flag, default, text in (
        ("--rounds", 3, "timed rounds for each side"),
        ("--threads", 1, "for every side"),
        ("--sentences", 256, "in a round; an eighth as many when one at a time"),
        ("--peer-batch-size", 16, "sentences in a batch of CTranslate2's"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{text} (default: {default})")
    args = parser.parse_args()
    for job in args.only:
        for line in JOBS[job](args):
            print(line, flush=True)


if __name__ == "__main__":
    main()
