"""Trains one system from nothing on one thread, and prints its time and its validation BLEU."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from fairseq_mmvnmt.portable.loading import saved_languages
from fairseq_mmvnmt.training.fairseq_process import fairseq_program
from scripts.benchmarks.recipes import LSTM

MMVNMT = [sys.executable, "-m", "fairseq_mmvnmt"]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m scripts.benchmarks.to_quality",
        description=__doc__,
        epilog="Other options go to the training command.",
    )
    parser.add_argument("system", choices=["ours", "lstm"])
    parser.add_argument("data", type=Path, help="a folder made by `mmvnmt prepare --tokenized`")
    parser.add_argument("work", type=Path, help="a new folder")
    args, options = parser.parse_known_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    args.work.mkdir(parents=True)
    if args.system == "lstm":
        model = args.work / "checkpoint_last.pt"
        train = [*fairseq_program("train"), args.data, *LSTM.split()]
        train += ["--max-epoch", "14", "--no-epoch-checkpoints", "--save-dir", args.work]
    else:
        model = args.work / "model"
        train = [*MMVNMT, "train", "--data", args.data, "-o", model]
    subprocess.run([*train, *options], check=True, stdout=sys.stderr)
    times = os.times()
    print(f"minutes of one core: {(times.children_user + times.children_system) / 60:.1f}")

    source, target = (args.data / f"valid.{name}" for name in saved_languages(model, args.data))
    output = args.work / target.name
    translate = ["translate", "--path", model, "--data", args.data, "-i", source, "-o", output]
    subprocess.run([*MMVNMT, *translate, "--tokenized"], check=True)
    subprocess.run([*MMVNMT, "evaluate", "--reference", target, output], check=True)


if __name__ == "__main__":
    main()
