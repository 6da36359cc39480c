"""What a piece of work asks of the host, which bounds a small model's speed on a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.profiler import ProfilerActivity, profile

_READS_A_RESULT = "aten::_local_scalar_dense", "aten::nonzero"


class Counts(NamedTuple):
    """For each batch."""

    operations: float  # calls of torch, views included, that Python or autograd makes
    launches: float  # of kernels and graphs; none on a CPU
    waits: float  # for a GPU; on a CPU, the calls that read a result


def counted(run: Callable[[], Any], device: str) -> Counts:
    on_gpu = device == "cuda"
    with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu]) as profiler:
        batches = run().batches
    operations = launches = waits = 0
    for event in profiler.events() or ():
        inner = event.cpu_parent is not None and event.cpu_parent.name.startswith("aten::")
        operations += event.name.startswith("aten::") and not inner
        launches += event.name.startswith("cu") and "Launch" in event.name
        waits += event.name == "cudaStreamSynchronize" if on_gpu else event.name in _READS_A_RESULT
    return Counts(operations / batches, launches / batches, waits / batches)
