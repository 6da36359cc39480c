"""Kills commands while they write, and fills the disk under them.

After each fault, every finished file must be whole, and a rerun must give the unbroken result.
A command is a fork of this process, which has imported the libraries but not the plugin.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import timm
import torch
from fairseq_cli import generate, train
from PIL import Image

PLUGIN = Path(__file__).resolve().parents[2] / "fairseq_mmvnmt"
EXPERIMENT = Path(__file__).resolve().with_name("small.toml")
TASK = f"data --user-dir {PLUGIN} --task multimodal_translation --cpu"
SIZES = (
    "--encoder-embed-dim 16 --decoder-embed-dim 16 --encoder-hidden-size 16 "
    "--decoder-hidden-size 16 --latent-hidden-size 16 --image-embed-dim 16 --batch-size 128"
)
TRAIN = (
    f"fairseq-train {TASK} --arch mmvnmt --criterion elbo --optimizer fused_adam --lr 2e-3 "
    f"{SIZES} --lr-scheduler inverse_sqrt --warmup-updates 5 --max-update 20 "
    "--save-interval-updates 6"
)
CORPUS = "-s en -t de --train corpus/train --valid corpus/valid --features corpus"
PREPARE = f"mmvnmt prepare {CORPUS} --test corpus/test -o"
LISTS = "--nbest list --source corpus/test.en --images data/test.images"
COMMANDS = {
    "prepare": f"{PREPARE} OUT/data",
    "features extract": "mmvnmt features extract photos --model test_resnet --weights net.pth "
    "--cpu -o OUT/images.h5",
    "features import": "mmvnmt features import corpus/train.npy --split train -o OUT/images.h5",
    "fairseq-train": f"{TRAIN} --save-dir OUT",
    "train": f"mmvnmt train {CORPUS} {SIZES} --updates 12 --cpu -o OUT/model",
    "export": "mmvnmt export --data data --path model/checkpoint_last.pt -o OUT/model",
    "run": f"mmvnmt run {EXPERIMENT} --set corpus=corpus --cpu -j 1 -o OUT/work",
    "rescore tune": f"mmvnmt rescore tune {LISTS} --reference corpus/test.de --data data "
    "--forward model/checkpoint_last.pt --folds 2 -o OUT/weights.json",
    "rescore apply": f"mmvnmt rescore apply {LISTS} --weights weights.json -o OUT/chosen",
}
RESUMING = "fairseq-train", "mmvnmt train", "mmvnmt run"
UNFINISHED = r"(^|/)\.|\.(partial|tmp)$|dummy$|\.work/"
TIMED = r"\.log$|(stage|result)\.json$|tables/results\.\w+$"  # no two runs write the same


def _in_child(line: str, log: str, cache: Path) -> None:
    os.setpgid(0, 0)  # so that a kill reaches the commands that it starts
    os.environ["XDG_CACHE_HOME"] = str(cache)
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = line.split()
    if sys.argv[0] == "mmvnmt":
        sys.exit(importlib.import_module("fairseq_mmvnmt.cli.main").main())
    if sys.argv[0] == "corpus":
        corpus = importlib.import_module("fairseq_mmvnmt.demo.corpus")
        corpus.write_corpus(Path("corpus"), {"train": 2000, "valid": 50, "test": 100})
        return
    try:
        {"fairseq-train": train, "fairseq-generate": generate}[sys.argv[0]].cli_main()
    except Exception:
        sys.excepthook(*sys.exc_info())  # as at the top of a real command
        sys.exit(1)


def run(line: str, out: Path, kill_at: float = np.inf, log: str = "log") -> tuple[Any, int]:
    """The exit status, and how many states of the files in `out` were seen."""
    arguments = line.replace("OUT", str(out)), log, out / ".cache"
    child = multiprocessing.get_context("fork").Process(target=_in_child, args=arguments)
    child.start()
    changes, before = 0, None
    while child.is_alive() and changes < kill_at:
        began = time.process_time()
        with suppress(FileNotFoundError):
            now = [(path, path.stat().st_size) for path in out.rglob("*")]
            changes, before = changes + (now != before), now
        time.sleep(max(0.002, 10 * (time.process_time() - began)))
    if child.is_alive():
        assert child.pid
        os.killpg(child.pid, signal.SIGKILL)
    child.join()
    return child.exitcode, changes


def finished(out: Path) -> dict[str, Any]:
    """The content of every file that neither its name nor its stage says is unfinished."""
    readers: dict[str, Callable[[Path], Any]] = {".pt": _weights, ".h5": _datasets}
    records = (path for path in out.rglob("stage.json") if not path.parent.name.startswith("."))
    begun = {path.parent for path in records if not json.loads(path.read_bytes())["finished"]}
    files = (path for path in out.rglob("*") if path.is_file() and begun.isdisjoint(path.parents))
    return {
        name: readers.get(Path(name).suffix, Path.read_bytes)(out / name)
        for name in (str(path.relative_to(out)) for path in files)
        if not re.search(f"{UNFINISHED}|{TIMED}", name)
    }


def _weights(path: Path) -> tuple[int, bytes]:
    state = torch.load(path, weights_only=False)  # made by this script
    weights = b"".join(weight.numpy().tobytes() for weight in state["model"].values())
    return state["optimizer_history"][-1]["num_updates"], weights


def _datasets(path: Path) -> Any:
    with h5py.File(path) as file:
        return {name: file[name][:].tolist() for name in file}


def _same(name: str, found: Any, expected: Any) -> bool:
    if name.endswith(".h5"):  # a resumed extraction has other batches, which round otherwise
        return found["names"] == expected["names"] and np.allclose(
            found["features"], expected["features"], atol=1e-5
        )
    return bool(found == expected)


def trial(line: str, out: Path, expected: dict[str, Any], fault: Callable[[], Any]) -> str:
    shutil.rmtree(out)
    out.mkdir()
    status = fault()
    printed = Path("log").read_text().strip()
    if status in (0, -signal.SIGKILL):
        ending = "killed" if status else "finished first"
    elif "Traceback" in printed or not re.search("No space left|disk is full", printed):
        ending = "a traceback, " * ("Traceback" in printed) + printed.splitlines()[-1][-90:]
    else:
        ending = "said that the disk is full"
    left = finished(out)
    for name, content in left.items():  # `last` and `best` may be any whole checkpoint
        choices = expected if name.endswith(("_last.pt", "_best.pt")) else [name]
        assert any(_same(name, content, expected[other]) for other in choices), f"{name} is damaged"
    if line.startswith(RESUMING) or not left:
        assert run(line, out)[0] == 0, Path("log").read_text()
    again = finished(out)
    assert again.keys() == expected.keys(), f"the rerun left {sorted(again)}"
    assert all(_same(name, again[name], expected[name]) for name in again), "the rerun differs"
    return ending


def set_up() -> None:
    for folder in ("corpus", "photos", "none"):
        Path(folder).mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(24, 40, 40, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{number}.png")
    torch.save(timm.create_model("test_resnet").state_dict(), "net.pth")
    for line, log in (
        ("corpus", "log"),
        (f"{PREPARE} data", "log"),
        (f"{TRAIN} --save-dir model", "log"),
        (
            f"fairseq-generate {TASK} --path model/checkpoint_last.pt --nbest 5 --max-len-b 9",
            "list",
        ),
        (COMMANDS["rescore tune"].replace("OUT/", ""), "log"),
    ):
        assert run(line, Path("none").resolve(), log=log)[0] == 0, Path(log).read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "disk", type=Path, help="an empty file system of 20 to 200 MB, to be filled"
    )
    parser.add_argument("--trials", type=int, default=8, help="of each fault (default: 8)")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    args = parser.parse_args()
    disk, draws = args.disk.resolve(), random.Random(1)
    if shutil.disk_usage(disk).total > 200 * 2**20 or any(disk.iterdir()):
        parser.error(
            f"{disk} must be empty and small, as from: mount -t tmpfs -o size=64m tmpfs DIR"
        )
    out, ballast = disk / "out", disk / "ballast"

    def try_out(name: str, line: str) -> None:
        out.mkdir()
        status, changes = run(line, out)
        assert status == 0, Path("log").read_text()
        expected, needed = finished(out), shutil.disk_usage(disk).used

        def kill() -> Any:
            return run(line, out, draws.randint(2, changes))[0]

        def fill() -> Any:
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free - draws.randrange(needed)))
            status = run(line, out)[0]
            ballast.unlink()
            return status

        for fault in (kill, fill):
            outcomes = Counter(trial(line, out, expected, fault) for _ in range(args.trials))
            print(f"{name}, {fault.__name__}: all recovered; {dict(outcomes)}", flush=True)
        shutil.rmtree(out)

    torch.set_num_threads(1)  # a pool of threads would not survive the forks
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        set_up()
        for name in args.only:
            try_out(name, COMMANDS[name])


if __name__ == "__main__":
    main()
