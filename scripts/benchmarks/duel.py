"""Runs several implementations of one job in turn, each in a process of its own.

Separate processes give each side its own peak memory, and keep this plugin's allocator
settings away from the peers.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from scripts.benchmarks.counting import Counts, counted


class Work(NamedTuple):
    amount: int  # tokens or sentences
    outputs: Callable[[], list[Any]] = list  # what to compare between sides; called untimed
    batches: int = 1


# Given a round's number, loads that round's input and returns the part to be timed.
Round = Callable[[int], Callable[[], Work]]
Side = Callable[[], Round]


@dataclass
class Timings:
    rates: list[float] = field(default_factory=list)  # amount a second, for each round
    outputs: list[Any] = field(default_factory=list)
    peak_megabytes: float = 0
    counts: Counts | None = None


_round: Round


def _load(side: Side, threads: int) -> None:
    global _round
    torch.set_num_threads(threads)
    _round = side()


def _time(number: int) -> tuple[float, list[Any], float]:
    run = _round(number)
    start = time.perf_counter()
    work = run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    rate = work.amount / (time.perf_counter() - start)
    return rate, work.outputs(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _count(device: str) -> Counts:
    return counted(_round(0), device)


def duel(
    sides: Mapping[str, Side], rounds: int, threads: int, count_on: str | None = None
) -> dict[str, Timings]:
    """`count_on` is the sides' device, if their operations are to be counted afterwards."""
    results = {name: Timings() for name in sides}
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in sides}
        for loading in [workers[name].submit(_load, side, threads) for name, side in sides.items()]:
            loading.result()
        for worker in workers.values():
            worker.submit(_time, 0).result()  # warms up
        for number in range(1, rounds + 1):
            for name, result in results.items():
                rate, outputs, result.peak_megabytes = workers[name].submit(_time, number).result()
                result.rates.append(rate)
                result.outputs += outputs
        if count_on:
            counts = {name: worker.submit(_count, count_on) for name, worker in workers.items()}
            for name, result in results.items():
                result.counts = counts[name].result()
    return results


def matrix_multiply_peak(threads: int) -> float:
    """The best float32 FLOPS of torch's two libraries on a large square product."""
    from fairseq_mmvnmt.modules.kernels import product

    torch.set_num_threads(threads)
    x = torch.randn(1024, 1024)
    seconds = []
    for multiply in (torch.mm, product) * 15:
        start = time.perf_counter()
        multiply(x, x)
        seconds.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(seconds)
