"""Gives the commands input at each stated limit and past it, with 3 GB and two minutes each."""

import argparse
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image

from fairseq_mmvnmt.data.codec import MAX_TOKENS
from fairseq_mmvnmt.images.photos import MAX_PIXELS
from fairseq_mmvnmt.text.lines import MAX_LINE_BYTES, write_lines
from fairseq_mmvnmt.text.nbest.entries import MAX_CANDIDATES
from scripts.reliability.capped import run_capped


def write_inputs(folder: Path, past: bool) -> None:
    write_lines(folder / "line", ["ab " * (MAX_LINE_BYTES // 3 * (100 if past else 1))])
    write_lines(folder / "sentence", [" ".join("a" * (MAX_TOKENS - 1 + past))])
    write_lines(folder / "reference", ["a b 7"])
    candidates = range(MAX_CANDIDATES * (10 if past else 1))
    write_lines(folder / "list", (f"0 ||| a b {n} ||| f= 1 ||| {-n}" for n in candidates))
    Image.new("RGB", (10_000, MAX_PIXELS // 10_000 + past)).save(folder / "photo.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data folder in English")
    parser.add_argument("checkpoint", type=Path, help="trained on it")
    args = parser.parse_args()
    model = f"--data {args.data.resolve()} --path {args.checkpoint.resolve()} --image-mode none"
    commands = {
        "bytes in a line": "mmvnmt evaluate -r line line",
        "subwords in a sentence": f"mmvnmt translate {model} -i sentence",
        "candidates": "mmvnmt rescore oracle --nbest list --reference reference",
        "pixels": "mmvnmt features extract photo.jpg --model test_resnet --weights net.pth -o h5",
    }
    for past in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), past)
            torch.save(timm.create_model("test_resnet").state_dict(), f"{folder}/net.pth")
            for name, line in commands.items():
                outcome = run_capped(line, Path(folder), 3, 120)
                print(f"{name}, {'past' if past else 'at'} the limit: {outcome}", flush=True)
                assert outcome.status == past, outcome.printed[-2000:]
                assert "Traceback" not in outcome.printed, outcome.printed[-2000:]


if __name__ == "__main__":
    main()
