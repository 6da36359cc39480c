"""`mmt_transformer` beside fairseq's `transformer` of the same sizes."""

import argparse
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks import search, training
from scripts.benchmarks.duel import Side, duel
from scripts.benchmarks.printing import ratio, table
from scripts.benchmarks.recipes import transformers

BEAM = 5


def time_training(args: argparse.Namespace) -> Iterator[str]:
    batches = training.Batches(args.data, args.split, args.max_tokens, args.batches, args.device)
    ours, stock = transformers(args.size)
    options = {"ours": ours, "ours, sampled softmax": f"{ours} --sampled-softmax"}
    if args.device == "cuda":
        options = {"ours": ours, "ours, graphs": f"{ours} --cuda-graphs"}
        options["ours, graphs, bfloat16"] = f"{ours} --cuda-graphs --autocast bf16"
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
    systems = {
        name: search.System(args.data, line, None, device=args.device)
        for name, line in zip(("ours", "fairseq"), transformers(args.size), strict=True)
    }
    yield f"\nSearching with a {args.size} Transformer"
    yield from search.compare(
        systems, BEAM, args.sentences, args.batch_size, args, args.transformer
    )
