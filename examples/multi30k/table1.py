"""Prints the models that table1.sh trained beside the paper's, as Markdown."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py

from fairseq_mmvnmt.evaluation.comparison import METHOD, Difference, Score
from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT

# Each folder's row, and the paper's BLEU and METEOR on test2016 in German.
ROWS = {
    "nmt": ("NMT", "33.9 / 49.67"),
    "vnmt": ("VNMT", "33.7 / 49.66"),
    "noise": ("noise control", "34.6 / 50.44"),
    "proposed": ("proposed", "35.1 / 51.56"),
    "position": ("image as a source position", "35.1 / 50.8"),
    "further": ("NMT trained further", ""),
    "defaults": ("our defaults", ""),
}
PAIRS = [
    *((row, "nmt") for row in ("proposed", "further")),
    *((row, "further") for row in ("vnmt", "noise", "proposed", "position", "defaults")),
    ("proposed", "vnmt"),
    ("proposed", "noise"),
]


def evaluate(args: argparse.Namespace, *more: str) -> Any:
    data, split = args.work / "data", args.split
    line = [
        "evaluate",
        "--json",
        "--tokenize",
        "none",
        "-r",
        data / f"{split}.{args.target}",
        *more,
    ]
    line += ["--images", data / f"{split}.images", "--image-features", data / "images.h5"]
    line += ["--meteor", args.meteor, "--language", args.target] if args.meteor else []
    for row in ROWS:
        runs = (args.work / f"table1/{row}.{seed}/{split}.nbest" for seed in args.seeds)
        line += ["--system", row, *runs]
    for pair in PAIRS:
        line += ["--compare", *pair]
    done = subprocess.run([sys.executable, "-m", "fairseq_mmvnmt", *line], stdout=subprocess.PIPE)
    return sys.exit(done.returncode) if done.returncode else json.loads(done.stdout)


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("split")
    parser.add_argument("target")
    parser.add_argument("seeds", nargs="+")
    parser.add_argument("--meteor", metavar="JAR")
    args = parser.parse_args()

    with h5py.File(args.work / "data/images.h5") as store:
        extractor, share = store.attrs["extractor"], (store["rows.train"][:] >= 0).mean()
        shown = store[f"rows.{args.split}"][:] >= 0
    results = {f"all {len(shown):,}": evaluate(args)}
    if shown.any() and not shown.all():
        results[f"{shown.sum():,} with an image"] = evaluate(args, "--only-with-image")
    print(f"## {args.split}, {args.target}\n")
    columns = {
        f"{metric}, {label}": (result, metric)
        for label, result in results.items()
        for metric in result["signatures"]
    }
    print_table(
        ["system", "the paper's BLEU / METEOR (test2016, de)", *columns],
        (
            [*labels, *(Score(**result["scores"][row][m]) for result, m in columns.values())]
            for row, labels in ROWS.items()
        ),
    )
    differences = {
        (ROWS[system][0], ROWS[baseline][0]): [
            Difference(**result["pairs"][number]["differences"][metric])
            for result, metric in columns.values()
        ]
        for number, (system, baseline) in enumerate(PAIRS)
    }
    print_table(["system", "against", *columns], ([*p, *row] for p, row in differences.items()))

    print(
        f"Mean ± standard deviation over seeds {', '.join(args.seeds)}. The features are from "
        f"{extractor or 'an unnamed network'}, for {share:.0%} of the training sentences; the "
        f"paper's are VGG-19's, for all. {METHOD}\n"
    )
    for (system, baseline), row in differences.items():
        clear = [
            f"{'better' if found.gain > 0 else 'worse'} in {column}"
            for column, found in zip(columns, row, strict=True)
            if found.p < SIGNIFICANT
        ]
        verdict = f"significantly {'; '.join(clear)}" if clear else "no significant difference"
        print(f"- {system} against {baseline}: {verdict}.")


if __name__ == "__main__":
    main()
