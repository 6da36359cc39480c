"""Times two commands against the plain loops that they replace, in turn and in one process."""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.main import main as mmvnmt
from fairseq_mmvnmt.text.lines import read_lines


def plain_extraction(args: argparse.Namespace) -> Any:
    import timm
    import torch
    from PIL import Image

    network = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    files = sorted(args.photos.glob("*.jpg"))
    with torch.inference_mode():
        for start in range(0, len(files), args.batch_size):
            batch = files[start : start + args.batch_size]
            network(torch.stack([transform(Image.open(file).convert("RGB")) for file in batch]))


def plain_oracle(args: argparse.Namespace) -> Any:
    from sacrebleu import sentence_bleu

    references = list(read_lines(args.reference))
    best = [(-1.0, "")] * len(references)
    for line in read_lines(args.moses_list):
        number, text = line.split("|||")[:2]
        score = sentence_bleu(text, [references[int(number)]], tokenize="none").score
        if score > best[int(number)][0]:
            best[int(number)] = score, text.strip()
    return [text for _, text in best]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        result = work()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmarks.tools", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    jobs = parser.add_subparsers(required=True, dest="job")
    extract = jobs.add_parser("extract")
    extract.add_argument("photos", type=Path, help="a folder of .jpg files")
    extract.add_argument("--batch-size", type=int, default=16, help="of the plain loop")
    oracle = jobs.add_parser("oracle")
    oracle.add_argument("moses_list", type=Path)
    oracle.add_argument("reference", type=Path)
    args = parser.parse_args()

    if args.job == "extract":
        import timm  # noqa: F401  (so that neither side pays for it)

        if any(file.suffix != ".jpg" for file in args.photos.iterdir()):
            parser.error("the folder must hold .jpg files alone, so that both sides do the same")
        plain, command = plain_extraction, ["features", "extract", str(args.photos)]
    else:
        plain, command = plain_oracle, ["rescore", "oracle", "--tokenize", "none"]
        command += ["--nbest", str(args.moses_list), "--reference", str(args.reference)]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        for _ in range(args.rounds):
            theirs, expected = timed(lambda: plain(args))
            ours, status = timed(lambda: mmvnmt([*command, "-o", str(output), "--overwrite"]))
            if status:
                raise SystemExit(f"This failed: mmvnmt {' '.join(command)}")
            print(
                f"plain loop {theirs:.1f} s, mmvnmt {ours:.1f} s: {theirs / ours:.2f} times as fast"
            )
            if expected is not None:
                same = sum(map(str.__eq__, expected, read_lines(output)))
                print(f"the same choice for {same:,} of {len(expected):,} sentences")


if __name__ == "__main__":
    main()
