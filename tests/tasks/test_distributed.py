"""Two CPU ranks, started as fairseq needs them to be."""

import socket
import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT, SMALL, SMALL_TRANSFORMER, TASK, fairseq, mmvnmt, write_corpus

# With z at q's mean, an update no longer depends on which rank draws it.
TRAIN = """
import shlex, sys, torch
from fairseq import distributed_utils
from fairseq_cli.train import cli_main
torch.randn_like = torch.zeros_like
for line in sys.argv[1:]:
    sys.argv = ["fairseq-train", *shlex.split(line)]
    cli_main()
    torch.distributed.destroy_process_group()
    vars(distributed_utils.get_global_group).clear()  # it remembers the group
"""
ARCHITECTURES = [
    f"cgru {SMALL}",
    f"vnmt {SMALL}",
    f"mmvnmt --image-dropout 0 {SMALL}",
    f"mmvnmt_transformer --image-dropout 0 {SMALL_TRANSFORMER}",
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Batches are of one sentence, so every fifth has no image, and the last has no partner."""
    corpus = write_corpus(tmp_path_factory.mktemp("corpus"), {"train": 11, "valid": 3})
    splits = f"--train {corpus}/train --valid {corpus}/valid --features {corpus}"
    assert mmvnmt(f"prepare -s en -t de {splits} -o {corpus}/data") == 0
    return (
        f"{corpus}/data {TASK} --criterion elbo --dropout 0 --optimizer sgd --lr 0.02 "
        "--momentum 0.5 --batch-size 1 --no-epoch-checkpoints --cpu"
    )


@pytest.fixture(scope="module")
def two_ranks(options, tmp_path_factory):
    """Each architecture for an epoch, then resumed for another."""
    folder = tmp_path_factory.mktemp("ranks")
    lines = [
        f"{options} --user-dir fairseq_mmvnmt --arch {arch} --save-dir {folder}/{arch.split()[0]} "
        f"--max-epoch {epochs} --distributed-world-size 2 --distributed-no-spawn "
        f"--distributed-init-method tcp://127.0.0.1:{free_port()} --distributed-backend gloo "
        "--ddp-backend legacy_ddp --distributed-rank"
        for arch in ARCHITECTURES
        for epochs in (1, 2)
    ]
    ranks = [
        subprocess.Popen([sys.executable, "-c", TRAIN, *(f"{x} {rank}" for x in lines)], cwd=ROOT)
        for rank in (0, 1)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


@pytest.mark.parametrize("arch", ARCHITECTURES, ids=lambda arch: arch.split()[0])
def test_two_ranks_make_the_updates_of_one_that_accumulates(
    options, two_ranks, arch, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    fairseq("train", f"{options} --arch {arch} --save-dir {tmp_path} --max-epoch 2 --update-freq 2")
    one, two = (
        torch.load(f / "checkpoint_last.pt") for f in (tmp_path, two_ranks / arch.split()[0])
    )
    assert two["optimizer_history"][-1]["num_updates"] == 12
    torch.testing.assert_close(two["model"], one["model"], atol=1e-5, rtol=0)
