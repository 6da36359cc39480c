"""Times this plugin and its peers in turn, and prints their ratios."""

import argparse
import importlib.util
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from fairseq_mmvnmt.images.store import STORE_NAME
from fairseq_mmvnmt.modules.kernels import has_bfloat16
from scripts.benchmarks import search, training, transformer
from scripts.benchmarks.duel import Side, duel, matrix_multiply_peak
from scripts.benchmarks.printing import ratio, table
from scripts.benchmarks.recipes import LSTM, ours
from scripts.benchmarks.search import System

JOBS = ["training", "large", "batched", "ensemble", "single", "scoring"]
JOBS += ["transformer-training", "transformer-search"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder made by `mmvnmt prepare`")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--model", type=Path, help="a cgru to search with (default: untrained)")
    parser.add_argument("--lstm", type=Path, help="an lstm to search with (default: untrained)")
    parser.add_argument("--transformer", type=Path, help="an exported one, to time its short cuts")
    parser.add_argument("--nbest", type=Path, help="100-best lists of the valid split, to score")
    parser.add_argument("--size", choices=["tiny", "base"], default="tiny", help="of Transformers")
    parser.add_argument("--split", default="train", help="to take training batches from")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--batch-size", type=int, nargs="+", default=[16, 32, 64], help="those that search tries"
    )
    parser.add_argument("--count", action="store_true", help="each side's operations and waits")
    for flag, default, text in (
        ("--rounds", 5, "timed rounds for each side"),
        ("--threads", torch.get_num_threads(), "for every side"),
        ("--embed", 128, "embedding width of our models and nmtpytorch's"),
        ("--max-tokens", 2048, "in a training batch"),
        ("--batches", 8, "training batches in a round"),
        ("--beam", 12, "beam size"),
        ("--sentences", 128, "sentences in a round of batched search"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{text} (default: {default})")
    args = parser.parse_args()
    args.count = args.device if args.count else None
    return args


def time_training(args: argparse.Namespace) -> Iterator[str]:
    batches = training.Batches(args.data, args.split, args.max_tokens, args.batches, args.device)
    side = partial(partial, training.in_fairseq, batches)
    sides: dict[str, Side] = {"cgru": side(ours("cgru", args.embed)), "lstm": side(LSTM)}
    if has_bfloat16(torch.device(args.device)):
        sides["cgru bfloat16"] = side(ours("cgru", args.embed, "bf16"))
    else:
        yield "\nThis processor has no bfloat16, so that side is left out."
    quick = "--sampled-softmax" if args.device == "cpu" else "--cuda-graphs"
    sides["cgru, quick"] = side(f"{ours('cgru', args.embed)} {quick}")
    if (args.data / STORE_NAME).exists():
        sides["mmvnmt"] = side(ours("mmvnmt", args.embed))
        sides["mmvnmt, quick"] = side(
            f"{ours('mmvnmt', args.embed)} {quick} --posterior-reads embeddings"
        )
        sides["loading alone"] = partial(training.loading_alone, batches, ours("mmvnmt", 128))
    if importlib.util.find_spec("nmtpytorch"):
        sides["nmtpytorch"] = partial(training.nmtpytorch, batches, args.embed)
    else:
        yield "\nnmtpytorch is not installed, so it is left out; `make peers` installs it."
    results = duel(sides, args.rounds, args.threads, args.count)

    yield from table("Training, target tokens a second", results)
    yield from ratio(results, "cgru", "lstm")
    for name in (name for name in sides if name.startswith(("cgru", "mmvnmt"))):
        yield from ratio(results, name, "nmtpytorch")
    yield from ratio(results, "mmvnmt", "loading alone", ".1%")
    if args.device == "cuda":
        return
    peak = matrix_multiply_peak(args.threads)
    flops = statistics.median(results["cgru"].rates) * training.cgru_flops_a_token(
        args.data, args.embed
    )
    yield f"  cgru: {flops / peak:.0%} of the matrix-multiply peak of {peak / 1e9:.0f} GFLOPS"


def time_search(args: argparse.Namespace, job: str) -> Iterator[str]:
    members = 4 if job == "ensemble" else 1
    sentences, batch_sizes = {
        "large": (512, [512]),  # near fairseq-generate's default of 12,000 tokens
        "batched": (args.sentences, args.batch_size),
        "ensemble": (args.sentences // 2, args.batch_size),
        "single": (16, [1]),
    }[job]
    systems = {
        name: System(
            args.data,
            f"{ours('cgru', args.embed)} --generator {generator}",
            args.model,
            members,
            args.device,
        )
        for name, generator in (("ours", "fast"), ("fairseq", "fairseq"))
    }
    # A trained model's translations are not as long as an untrained one's.
    if job != "ensemble" and (args.model is None) == (args.lstm is None):
        systems["lstm"] = System(args.data, LSTM, args.lstm, device=args.device)
    elif job != "ensemble":
        yield "\nThe lstm is left out: give both --model and --lstm, or neither."
    yield from search.compare(systems, args.beam, sentences, batch_sizes, args)


def time_scoring(args: argparse.Namespace) -> Iterator[str]:
    if args.nbest is None:
        yield "\nForced scoring is left out, as it needs --nbest."
        return
    system = System(args.data, ours("cgru", args.embed), args.model, device=args.device)
    sides: dict[str, Side] = {
        name: partial(search.scoring, system, args.nbest, 12, name == "ours")
        for name in ("ours", "fairseq")
    }
    results = duel(sides, args.rounds, args.threads)
    yield from table("Forced scoring of 100-best lists, translations a second", results)
    yield from ratio(results, "ours", "fairseq")
    pairs = zip(results["ours"].outputs, results["fairseq"].outputs, strict=True)
    yield f"  largest difference in a score: {max(abs(a - b) for a, b in pairs):.1e}"


def main() -> None:
    args = parse()
    processor = torch.backends.cpu.get_cpu_capability()
    if args.device == "cuda":
        processor = torch.cuda.get_device_name()
    print(f"torch {torch.__version__}, {processor}, {args.threads} threads, {args.rounds} rounds")
    for job in args.only:
        special = {
            "training": time_training,
            "scoring": time_scoring,
            "transformer-training": transformer.time_training,
            "transformer-search": transformer.time_search,
        }
        for line in special.get(job, partial(time_search, job=job))(args):
            print(line, flush=True)


if __name__ == "__main__":
    main()
