"""Trains on 100,000 and 1,000,000 synthetic sentences, with features larger than the memory cap."""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np

import fairseq_mmvnmt
from fairseq_mmvnmt.text.lines import write_lines
from scripts.reliability.capped import run_capped

CAP, WIDTH, BLOCK = 2.5, 2048, 10_000  # a million vectors are 4.1 GB
PREPARE = (
    "mmvnmt prepare -s en -t de --train train --images train=list --features images.h5 -o data "
    "--accept-corpus"  # its two sides are drawn independently
)
TRAIN = (
    f"fairseq-train data --user-dir {fairseq_mmvnmt.__path__[0]} --task multimodal_translation "
    "--arch mmvnmt --criterion elbo --optimizer fused_adam --lr 1e-3 --max-tokens 2048 --cpu "
    "--no-save --disable-validation --max-update"
)


def write_text(folder: Path, sentences: int) -> None:
    random = np.random.default_rng(0)
    words = np.array([f"w{number}" for number in range(5000)], object)
    for language in ("en", "de"):
        lengths = random.integers(5, 20, sentences)
        rows = np.split(words[random.zipf(1.3, lengths.sum()) % len(words)], lengths.cumsum()[:-1])
        write_lines(folder / f"train.{language}", map(" ".join, rows))


def write_images(folder: Path, sentences: int) -> None:
    random = np.random.default_rng(1)
    names = [f"{number}.jpg" for number in range(sentences)]
    write_lines(folder / "list", (names[row] for row in random.permutation(sentences)))
    block = random.random((BLOCK, WIDTH)).astype(np.float16)
    with h5py.File(folder / "images.h5", "w") as store:
        store["names"] = names
        features = store.create_dataset("features", (sentences, WIDTH), np.float16)
        for start in range(0, sentences, BLOCK):
            features[start : start + BLOCK] = block


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder with 9 GB free")
    scratch = parser.parse_args().scratch
    for sentences in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            write_text(Path(folder), sentences)
            write_images(Path(folder), sentences)
            for name, line in (
                ("prepare", PREPARE),
                ("1 update", f"{TRAIN} 1"),
                ("50 updates", f"{TRAIN} 50"),
            ):
                outcome = run_capped(line, Path(folder), CAP, 600)
                print(f"{sentences:,} sentences, {name}: {outcome}", flush=True)
                assert outcome.status == 0, outcome.printed[-2000:]


if __name__ == "__main__":
    main()
