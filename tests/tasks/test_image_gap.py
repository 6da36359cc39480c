import json
import math
import re

import pytest
import torch
from fairseq.logging import metrics

from tests.helpers import SMALL, TASK, TRAINING, batches, build, fairseq, mmvnmt


def validate(data, options, size=8):
    """What is logged, with each batch as if it came from a rank of its own."""
    task, model, criterion = build(data, options)
    samples = batches(task, "valid", max_sentences=size)
    before = torch.get_rng_state()
    logs = [task.valid_step(sample, model, criterion)[2] for sample in samples]
    assert len({tuple(log) for log in logs}) == 1
    with metrics.aggregate(new_root=True) as logged:
        task.reduce_metrics([{key: sum(log[key] for log in logs) for key in logs[0]}], criterion)
    return logged, torch.equal(before, torch.get_rng_state())


def test_the_gap_is_the_probes_on_the_sentences_with_an_image(data, tmp_path, caplog, capsys):
    options = f"--arch mmvnmt --criterion elbo --max-update 3 --save-dir {tmp_path}"
    with caplog.at_level("INFO"):
        fairseq("train", f"{data} {TASK} {SMALL} {TRAINING} {options} --log-format json")
    (logged,) = re.findall(r'image_gap": "(.*?)"', caplog.text)  # and none in training's lines
    capsys.readouterr()
    assert mmvnmt(f"probe --data {data} --path {tmp_path}/checkpoint_last.pt --beam 1 --json") == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    expected = (scores["shuffled"]["NLL"] - scores["real"]["NLL"]) / math.log(2)
    assert abs(expected) > 3e-4
    assert float(logged) == pytest.approx(expected, abs=1e-4)


def test_batches_and_ranks_do_not_change_it_and_it_draws_nothing(data):
    options = "--arch mmvnmt --criterion label_smoothed_cross_entropy"
    (whole, undisturbed), (single, _) = (validate(data, options, size) for size in (99, 1))
    assert whole["image_gap"].avg == pytest.approx(single["image_gap"].avg, abs=1e-5)
    assert abs(whole["image_gap"].avg) > 1e-4
    assert undisturbed


@pytest.mark.parametrize("model", ["cgru", "mmvnmt --text-only-prior", "mmvnmt --image-mode noise"])
def test_a_model_that_translates_without_real_images_has_none(data, model):
    logged, _ = validate(data, f"--arch {model}")
    assert "loss" in logged
    assert "image_gap" not in logged
