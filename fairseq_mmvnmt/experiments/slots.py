"""How many jobs run at once, and the cores and the GPU that each is given."""

import os
from collections import Counter
from pathlib import Path

from fairseq_mmvnmt.experiments.stage import Plan

Slot = dict[str, str]  # environment variables


def slots(jobs: int | None, width: int, cores: int, gpus: list[str]) -> list[Slot]:
    """`width` is how many long stages could run at once."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdecimal() else 0
    jobs = jobs or len(gpus) or max(1, cores // threads if threads else min(cores, width))
    return [
        {
            "OMP_NUM_THREADS": str(threads or max(1, cores // jobs)),
            "CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)] if gpus else "",
        }
        for number in range(jobs)
    ]


def width(plan: Plan) -> int:
    """Of the whole plan, done or not. Threads change rounding, so a rerun must get as many."""
    depth: dict[Path, int] = {}
    for stage in plan.stages.values():
        before = max((depth[need.folder] for need in plan.needs(stage)), default=0)
        depth[stage.folder] = before + stage.resumes
    levels = Counter(depth[stage.folder] for stage in plan.stages.values() if stage.resumes)
    return max(levels.values(), default=1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))
