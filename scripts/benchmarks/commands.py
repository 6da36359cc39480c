"""Times the commands and `Translator`'s calls on training sentences, then on ten times as many."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import fairseq_mmvnmt
from fairseq_mmvnmt.images.store import STORE_NAME
from fairseq_mmvnmt.portable.loading import saved_languages
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from scripts.reliability.capped import run_capped

_READING = "--path model -i text.{source} {images}"
COMMANDS = {
    "translate": f"translate {_READING} -o output",
    "translate --nbest 12": f"translate {_READING} --nbest 12",
    "score": f"score {_READING} --target text.{{target}}",
    "embed": f"embed {_READING} -o vectors.npz --overwrite",
    "evaluate --report": "evaluate -r text.{target} output --source text.{source} --path model "
    "{images} --report report.html --overwrite",
    "export": "export --path model -o exported --overwrite",
    "doctor": "doctor --path model",
}
WITH_IMAGES = {
    "translate --samples 3": f"translate {_READING} --samples 3",
    "probe": f"probe {_READING} -r text.{{target}}",
    "distinctions": "distinctions -s {source} -t {target} --train text {images}",
    "ambiguate": "ambiguate table.toml --train text {images} -o pairs --overwrite",
}


def time_commands(args: argparse.Namespace, folder: Path, has_images: bool) -> Iterator[str]:
    source, target = saved_languages(args.model, None)
    images = f"--images text.images --image-features {STORE_NAME}" if has_images else ""
    for name, line in (COMMANDS | (WITH_IMAGES if has_images else {})).items():
        if name == "ambiguate" and not args.table:
            continue
        line = line.format(source=source, target=target, images=images)
        outcome = run_capped(f"mmvnmt {line}", folder, 8, 1800)
        yield f"  {name:<24}{outcome}" + (f"\n{outcome.printed[-500:]}" if outcome.status else "")


def time_calls(
    translator: "fairseq_mmvnmt.Translator",
    sources: list[str],
    targets: list[str],
    images: list[str] | None = None,
) -> Iterator[str]:
    calls: dict[str, Callable[[], object]] = {
        "translate": lambda: translator.translate(sources, images),
        "nbest": lambda: translator.nbest(sources, images),
        "score": lambda: translator.score(sources, targets, images),
        "attention": lambda: translator.attention(sources, targets, images),
        "embed": lambda: translator.embed(sources, images),
    }
    if images:
        calls["sample, 3"] = lambda: translator.sample(sources, images, 3)
        calls["score, 10 samples"] = lambda: translator.score(sources, targets, images, samples=10)
        calls["image_effect"] = lambda: translator.image_effect(sources, targets, images)
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        yield f"  Translator.{name:<20}{time.perf_counter() - start:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.benchmarks.commands", description=__doc__)
    parser.add_argument("data", type=Path, help="the model's; if it has images, it must too")
    parser.add_argument("--model", type=Path, required=True, help="exported")
    parser.add_argument("--table", type=Path, help="of ambiguities, to time `ambiguate`")
    parser.add_argument("--sentences", type=int, default=100, help="the smaller size")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    store = args.data / STORE_NAME
    endings = [*saved_languages(args.model, None), *["images"] * store.exists()]
    columns = [list(read_lines(args.data / f"train.{ending}")) for ending in endings]
    rows = [row for row in zip(*columns, strict=True) if all(row)]
    texts = {
        count: list(map(list, zip(*rows[-count:], strict=True)))
        for count in (args.sentences, 10 * args.sentences)
    }
    links = {"model": args.model, STORE_NAME: store, "table.toml": args.table}
    for count, sides in texts.items():
        print(f"\nCommands, {count:,} sentences")
        with tempfile.TemporaryDirectory() as name:
            for link in filter(links.get, links):
                Path(name, link).symlink_to(links[link].resolve())
            for ending, side in zip(endings, sides, strict=True):
                write_lines(Path(name, f"text.{ending}"), side)
            for line in time_commands(args, Path(name), store.exists()):
                print(line, flush=True)
    # Only now, as a command's peak memory is at least that of the process that starts it.
    translator = fairseq_mmvnmt.Translator.load(
        args.model, image_features=store if store.exists() else None
    )
    for count, sides in texts.items():
        print(f"\nCalls, {count:,} sentences")
        for line in time_calls(translator, *sides):
            print(line, flush=True)


if __name__ == "__main__":
    main()
