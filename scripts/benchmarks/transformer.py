"""`mmt_transformer` beside fairseq's `transformer` of the same sizes."""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks import search, training
from scripts.benchmarks.duel import Side, duel
from scripts.benchmarks.printing import ratio, table
from scripts.benchmarks.recipes import transformers

BEAM = 5
BATCH_SIZES = 32, 64, 128, 256


def time_training(args: argparse.Namespace) -> Iterator[str]:
    batches = training.Batches(args.data, args.split, args.max_tokens, args.batches, args.device)
    ours, stock = transformers(args.size)
    options = {"ours": ours, "ours, sampled softmax": f"{ours} --sampled-softmax"}
    if args.device == "cuda":
        options = {"ours": ours, "ours, no graphs": f"{ours} --no-cuda-graphs"}
        options["ours, bfloat16"] = f"{ours} --autocast bf16"
    options["fairseq"] = stock
    sides: dict[str, Side] = {
        name: partial(training.in_fairseq, batches, line) for name, line in options.items()
    }
    results = duel(sides, args.rounds, args.threads, args.count)
    yield from table(f"Training a {args.size} Transformer, target tokens a second", results)
    for name in list(options)[:-1]:
        yield from ratio(results, name, "fairseq")


def time_search(args: argparse.Namespace) -> Iterator[str]:
    """Both are untrained, and write as many words as the mean source has, in any batch."""
    names = "ours", "fairseq"
    sides: dict[str, Side] = {
        f"{name}, {size}": partial(
            search.translating,
            search.System(args.data, line, None, device=args.device),
            BEAM,
            max(BATCH_SIZES),
            size,
        )
        for name, line in zip(names, transformers(args.size), strict=True)
        for size in BATCH_SIZES
    }
    results = duel(sides, args.rounds, args.threads)
    yield from table(f"Beam {BEAM}, a {args.size} Transformer, by batch size", results)
    fastest_first = sorted(results, key=lambda side: -statistics.median(results[side].rates))
    best = [next(side for side in fastest_first if side.startswith(name)) for name in names]
    yield from ratio(results, *best)
    lengths = (f"{statistics.mean(map(len, results[side].outputs)):.1f}" for side in best)
    yield f"  mean lengths: {' and '.join(lengths)}"
