"""fairseq's other commands and options, with this task."""

import re
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.training_log import read_validations
from tests.helpers import (
    ROOT,
    SMALL,
    TASK,
    TRAINING,
    assert_same_hypotheses,
    command,
    fairseq,
    hypotheses,
    mmvnmt,
    write,
)

MMVNMT = "--arch mmvnmt --kl-anneal-updates 999"


@pytest.fixture
def train(data):
    def run(folder, options, source=data):
        line = f"{source} {TASK} --criterion elbo {SMALL} {TRAINING} --save-dir {folder} {options}"
        fairseq("train", line)
        return torch.load(folder / "checkpoint_last.pt")

    return run


def test_interactive_gives_each_plain_line_its_image(data, trained, translate, tmp_path):
    options = "--max-len-b 20 --nbest 2"
    line = f"{data} {TASK} --cpu --path {trained(MMVNMT)} {options} --input {data}/test.en"
    found = fairseq(
        "interactive", f"{line} --image-list {data}/test.images --buffer-size 8 --batch-size 3"
    )
    assert_same_hypotheses(hypotheses(found), hypotheses(translate(trained(MMVNMT), options)))
    short = write(tmp_path / "short", (data / "test.images").read_text().splitlines()[:2])
    with pytest.raises(InputError, match=r"has 21 sentences but .*short has 2 lines"):
        fairseq("interactive", f"{line} --image-list {short}")


def test_hydra_trains_from_the_sample_and_logs_to_tensorboard(data, translate, tmp_path):
    done = command(
        f"fairseq-hydra-train --config-dir {ROOT}/examples/hydra --config-name mmvnmt "
        f"common.user_dir={ROOT}/fairseq_mmvnmt task.data={data} checkpoint.save_dir={tmp_path} "
        f"common.tensorboard_logdir={tmp_path}/board optimization.max_update=2 "
        "distributed_training.distributed_world_size=1",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    logged = EventAccumulator(str(tmp_path / "board/valid")).Reload()
    assert {"loss", "kl", "prior_nll"} < set(logged.Tags()["scalars"])
    assert len(hypotheses(translate(tmp_path / "checkpoint_last.pt", "--beam 1"))) == 21


def test_validations_meteor_is_evaluates(
    data, train, trained, translate, meteor_jar, tmp_path, caplog, capsys
):
    """METEOR's `other` is the only language that needs no table, so German takes that name."""
    folder = tmp_path / "data"
    folder.mkdir()
    for path in data.iterdir():
        shutil.copy(path, folder / re.sub(r"\bde\b", "other", path.name))
    options = f'--eval-bleu --eval-bleu-args {{"max_len_b":20}} --eval-meteor {meteor_jar}'
    with caplog.at_level("INFO"):
        train(
            tmp_path,
            f"--arch cgru --max-update 39 --validate-interval 3 --save-interval 3 {options}",
            folder,
        )
    logged = read_validations(write(tmp_path / "log", caplog.messages))[39]["meteor"]
    output = translate(tmp_path / "checkpoint_last.pt", "--gen-subset valid", folder)
    files = f"-r {folder}/valid.other {write(tmp_path / 'out', [output])}"
    assert mmvnmt(f"evaluate {files} --meteor {meteor_jar} -l other") == 0
    assert logged > 0
    header, row = (line.split() for line in capsys.readouterr().out.splitlines()[:2])
    assert float(row[header.index("METEOR")]) == logged


def test_finetuning_starts_from_the_weights_with_a_new_optimiser(train, trained, tmp_path):
    origin = torch.load(trained(MMVNMT))
    state = train(
        tmp_path, f"{MMVNMT} --finetune-from-model {trained(MMVNMT)} --max-update 1 --lr 1e-6"
    )
    assert state["optimizer_history"][-1]["num_updates"] == 1
    torch.testing.assert_close(state["model"], origin["model"], atol=2e-6, rtol=0)


def test_the_image_as_a_source_position_is_read_by_both_generators(trained, translate):
    path = trained(f"--arch cgru_image --warm-start {trained('--arch cgru')}")
    fast, stock, other = (
        hypotheses(translate(path, options))
        for options in ("", "--generator fairseq --print-alignment", "--image-mode shuffled")
    )
    assert_same_hypotheses(fast, stock)
    assert {i for i in fast if abs(fast[i][0][0] - other[i][0][0]) > 1e-6} == {
        i for i in fast if i % 5 != 4
    }


def test_an_ensemble_of_a_stock_model_and_one_with_images_is_refused(trained, translate):
    lstm = trained("--arch lstm --criterion label_smoothed_cross_entropy", 5)
    with pytest.raises(InputError, match="cannot share an ensemble"):
        translate(f"{lstm}:{trained(MMVNMT)}")


def test_a_run_resumes_past_a_cut_checkpoint_and_ends_as_an_unbroken_one(train, tmp_path):
    options = (
        "--arch mmvnmt --source-mask random:0.1 --save-interval-updates 6 --lr-scheduler "
        "polynomial_decay --total-num-update 30 --warmup-updates 3 --max-update"
    )
    unbroken = train(tmp_path / "unbroken", f"{options} 28")
    train(tmp_path, f"{options} 20")
    for name in ("checkpoint_last.pt", "checkpoint_best.pt"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:9000])
    train(tmp_path, f"{options} 28")
    with pytest.raises(SystemExit, match="0"):  # one more rerun has nothing to do
        train(tmp_path, f"{options} 28")
    resumed = torch.load(tmp_path / "checkpoint_last.pt")
    torch.testing.assert_close(resumed["model"], unbroken["model"], atol=0, rtol=0)


def test_a_cut_checkpoint_with_no_other_is_an_error(train, tmp_path):
    (tmp_path / "checkpoint_last.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match="no whole checkpoint to resume from"):
        train(tmp_path, "--arch cgru --max-update 1")
