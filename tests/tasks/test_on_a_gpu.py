"""The real commands on a GPU, against the same on a CPU."""

import pytest
import torch

from fairseq_mmvnmt import Translator
from tests.helpers import (
    SMALL,
    SMALL_TRANSFORMER,
    TASK,
    TRAINING,
    assert_same_hypotheses,
    fairseq,
    hypotheses,
    needs_cuda,
)

pytestmark = needs_cuda
MODELS = [f"--arch mmvnmt {SMALL}", f"--arch mmvnmt_transformer {SMALL_TRANSFORMER}"]


def train(data, folder, options):
    usual = f"{TRAINING.replace('--cpu', '')} --criterion elbo --max-update 52 --clip-norm 1"
    rarely = "--save-interval 99 --validate-interval 99 --num-workers 0"
    fairseq("train", f"{data} {TASK} {usual} {rarely} --save-dir {folder} {options}")
    return torch.load(folder / "checkpoint_last.pt", "cpu")


@pytest.mark.parametrize("graphs", ["", "--cuda-graphs"])
@pytest.mark.parametrize("optimizer", ["fused_adam", "muon"])
def test_a_gpu_trains_the_model_that_a_cpu_trains(data, tmp_path, optimizer, graphs):
    options = f"--arch cgru {SMALL} --dropout 0 --update-freq 2 --lr 2e-3 --optimizer {optimizer}"
    on_cpu, on_gpu = (
        train(data, tmp_path / name, f"{options} {flag}")["extra_state"]["val_loss"]
        for name, flag in (("cpu", "--cpu"), ("gpu", graphs))
    )
    assert on_gpu == pytest.approx(on_cpu, abs=0.02)


@pytest.mark.parametrize(
    "precision",
    ["--autocast bf16", "--autocast bf16 --cuda-graphs", "--amp", "--fp16 --fp16-init-scale 4"],
)
@pytest.mark.parametrize("model", MODELS)
def test_every_precision_learns(data, tmp_path, model, precision):
    state = train(data, tmp_path, f"{model} {precision}")
    assert state["extra_state"]["val_loss"] < 5  # bits; guessing among the subwords takes 8


@pytest.mark.parametrize("model", MODELS)
def test_search_and_scoring_give_what_a_cpu_gives(data, corpus, tmp_path, model):
    train(data, tmp_path, model)
    path = tmp_path / "checkpoint_last.pt"
    for options in ("--beam 4 --nbest 2", "--score-reference"):
        line = f"{data} {TASK} --max-len-b 20 --path {path} {options}"
        found = (hypotheses(fairseq("generate", f"{line} {flag}")) for flag in ("--cpu", ""))
        assert_same_hypotheses(*found, tolerance=1e-3)
    sources = (corpus / "test.en").read_text().splitlines()
    on_cpu, on_gpu = (
        Translator.load(path, data=data, device=device, exact=True).translate(sources)
        for device in ("cpu", "cuda")
    )
    assert on_gpu == on_cpu
