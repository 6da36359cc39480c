"""Cuts three test sets with short, usual and long references out of Multi30k's training pairs.

python examples/rescoring/slices.py TRAIN_PREFIX IMAGE_LIST FOLDER

Name FOLDER/slices.toml after an experiment, which then trains on the rest and also tests on these.
The experiment's features must go by name, as photographs or a store do.
"""

import random
import sys
from pathlib import Path

from fairseq_mmvnmt.files import new_folder
from fairseq_mmvnmt.text.lines import read_lines, write_lines

SIZE = 1000
# How strongly a slice leans towards pairs whose German has more words than their English.
LEANINGS = {"test_short": -1.5, "test_usual": 0, "test_long": 1.5}


def main(prefix: str, listed: str, output: str) -> None:
    files = f"{prefix}.en", f"{prefix}.de", listed
    rest = list(zip(*(read_lines(Path(file)) for file in files), strict=True))
    draws, splits = random.Random(1), {}
    for name, leaning in LEANINGS.items():
        rest.sort(key=lambda row: leaning * ratio([row]) + draws.gauss(0, 2), reverse=True)
        splits[name], rest = rest[:SIZE], rest[SIZE:]
    draws.shuffle(rest)
    settings = []
    with new_folder(Path(output)) as folder:
        for name, rows in {**splits, "train": rest}.items():
            for ending, lines in zip(("en", "de", "images"), zip(*rows, strict=True), strict=True):
                write_lines(folder / f"{name}.{ending}", lines)
            settings += [f"[corpus.multi30k.splits.{name}]", f'text = "{name}"']
            settings += [f'images = "{name}.images"']
            print(f"{name}: {len(rows):,} pairs, {ratio(rows):.3f} German words an English one")
        write_lines(folder / "slices.toml", settings)


def ratio(rows: list[tuple[str, ...]]) -> float:
    english, german = (sum(len(row[side].split()) for row in rows) for side in (0, 1))
    return german / max(1, english)


if __name__ == "__main__":
    main(*sys.argv[1:])
