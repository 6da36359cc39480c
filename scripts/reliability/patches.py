"""Trains on stores of 0.5 GB and 51 GB of patches. The files are holes, so they take no room."""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np

from fairseq_mmvnmt.text.lines import write_lines
from scripts.reliability.capped import run_capped
from scripts.reliability.scale import PREPARE, TRAIN, write_text

CAP, SENTENCES = 4, 10_000
PATCHES = 577, 768  # of ViT-B/16 at 384 pixels, as in Li et al.


def write_images(folder: Path, images: int) -> None:
    random = np.random.default_rng(0)
    write_lines(folder / "list", map(str, random.integers(images, size=SENTENCES)))
    with h5py.File(folder / "images.h5", "w") as store:
        store["names"] = list(map(str, range(images)))
        store["features"] = random.random((images, PATCHES[1])).astype(np.float16)
        store.create_dataset("patches", (images, *PATCHES), np.float16)[-1] = 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder on a file system with sparse files")
    scratch = parser.parse_args().scratch
    train = f"{TRAIN} 5 --max-tokens 1024 --arch"
    for images in (580, 58_000):
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            write_text(folder := Path(name), SENTENCES)
            write_images(folder, images)
            gigabytes = (folder / "images.h5").stat().st_size / 1e9
            for step, line in (
                ("prepare", PREPARE),
                ("selective_attention", f"{train} selective_attention"),
                ("gated_fusion", f"{train} gated_fusion"),
            ):
                outcome = run_capped(line, folder, CAP, 600)
                print(f"{gigabytes:.1f} GB, {step}: {outcome}", flush=True)
                assert outcome.status == 0, outcome.printed[-2000:]


if __name__ == "__main__":
    main()
