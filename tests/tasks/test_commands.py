"""Training and translating through fairseq's own commands."""

import json
import re
import shutil

import h5py
import pytest
import sacrebleu
import torch

from fairseq_mmvnmt.errors import InputError
from tests.helpers import (
    SMALL,
    TASK,
    TRAINING,
    assert_same_hypotheses,
    command,
    fairseq,
    hypotheses,
    mmvnmt,
)

PLUGIN = "--user-dir fairseq_mmvnmt"
MMVNMT = "--arch mmvnmt --kl-anneal-updates 999"


def test_train_resume_and_generate_as_installed_commands(data, tmp_path):
    """Also holds `--eval-bleu` to sacrebleu on the joined text, with no more tokenising."""
    train = (
        f"fairseq-train {data} {PLUGIN} {TASK} --arch mmvnmt --criterion elbo {SMALL} {TRAINING} "
        f'--save-dir {tmp_path} --log-format json --eval-bleu --eval-bleu-args {{"max_len_b":20}} '
        "--validate-interval 99 --save-interval 99 --dropout 0 --max-update"
    )
    for updates in (20, 150):
        done = command(f"{train} {updates}")
        assert done.returncode == 0, done.stderr
    assert "Loaded checkpoint" in done.stdout
    logged = json.loads(re.findall(r"\| valid \| (\{.*)", done.stdout)[-1])
    assert {"valid_kl", "valid_reconstruction", "valid_active_dims"} < logged.keys()

    done = command(
        f"fairseq-generate {data} {PLUGIN} {TASK} --path {tmp_path}/checkpoint_last.pt --cpu "
        "--gen-subset valid --max-len-b 20 --post-process sentencepiece"
    )
    best = [nbest[0][1] for nbest in hypotheses(done.stdout).values()]
    references = (data / "valid.de").read_text(encoding="utf-8").splitlines()
    bleu = sacrebleu.corpus_bleu(best, [references], tokenize="none").score
    assert bleu > 10
    assert float(logged["valid_bleu"]) == pytest.approx(bleu, abs=0.01)


@pytest.mark.parametrize(
    "options", ["--beam 12 --nbest 12", "--prefix-size 2 --nbest 3", "--score-reference"]
)
def test_both_generators_print_the_same_for_a_mixed_ensemble(trained, translate, options):
    path = ":".join(
        str(trained(o)) for o in ("--arch cgru", MMVNMT, f"{MMVNMT} --image-mode noise")
    )
    outputs = (translate(path, f"{options} --generator {g}") for g in ("fast", "fairseq"))
    assert_same_hypotheses(*map(hypotheses, outputs))


def test_scoring_a_reference_never_consults_the_posterior(trained, translate, tmp_path):
    state = torch.load(trained(MMVNMT))
    for name, weight in state["model"].items():
        if "posterior" in name or "target_encoder" in name:
            weight.normal_()
    torch.save(state, tmp_path / "changed.pt")
    for generator in ("fast", "fairseq"):
        options = f"--score-reference --generator {generator}"
        paths = trained(MMVNMT), tmp_path / "changed.pt"
        assert_same_hypotheses(*(hypotheses(translate(path, options)) for path in paths), 0)


@pytest.mark.parametrize("mode", ["shuffled", "noise", "none"])
def test_an_image_mode_changes_just_the_sentences_that_have_an_image(trained, translate, mode):
    real, other = (
        hypotheses(translate(trained(MMVNMT), f"--score-reference --image-mode {m}"))
        for m in ("real", mode)
    )
    changed = {i for i in real if abs(real[i][0][0] - other[i][0][0]) > 1e-6}
    assert changed == {i for i in real if i % 5 != 4}


@pytest.mark.parametrize("mode", ["shuffled", "noise", "none"])
def test_generation_defaults_to_the_image_mode_of_training(trained, translate, mode):
    default, same, real = (
        hypotheses(translate(trained(f"{MMVNMT} --image-mode {mode}"), f"--score-reference {o}"))
        for o in ("", f"--image-mode {mode}", "--image-mode real")
    )
    assert default == same != real


def test_a_model_that_needs_its_image_never_translates_blind(data, trained):
    common = f"{data} {PLUGIN} --cpu --path {trained(MMVNMT)}"
    for line in (f"fairseq-generate {common}", f"fairseq-interactive {common} {TASK}"):
        done = command(line, input="▁a\n")
        assert done.returncode == 1
        assert "error: This model needs each sentence's image" in done.stderr
        assert "Traceback" not in done.stderr
    done = command(f"fairseq-interactive {common} {TASK} --image-mode none", input="▁a\n")
    assert list(hypotheses(done.stdout)) == [0]


def test_a_text_only_prior_translates_without_features(data, trained, translate, tmp_path):
    path = trained(f"{MMVNMT} --text-only-prior")
    folder = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("*.h5"))
    assert_same_hypotheses(hypotheses(translate(path)), hypotheses(translate(path, "", folder)))
    with pytest.raises(InputError, match="no image features"):
        translate(trained(MMVNMT), "", folder)


def test_each_member_is_checked_against_the_folder(data, corpus, trained, translate, tmp_path):
    ensemble = f"{trained('--arch cgru')}:{trained(MMVNMT)}"
    folder = shutil.copytree(data, tmp_path / "data")
    with h5py.File(folder / "images.h5", "r+") as file:
        file.attrs["extractor"] = "other"
    with pytest.raises(InputError, match=r"from 'other', but the model takes .* from 'toy'"):
        translate(ensemble, "", folder)

    with pytest.raises(InputError, match="translates de-en, not en-de"):
        translate(f"{trained('--arch cgru -s de -t en')}:{ensemble}")

    splits = f"--train {corpus}/valid --test {corpus}/test --vocab-size 300"
    assert mmvnmt(f"prepare -s en -t de {splits} -o {tmp_path}/other") == 0
    with pytest.raises(InputError, match="another source dictionary"):
        translate(ensemble, "", tmp_path / "other")


def test_fairseq_validate_reports_the_loss_that_training_saved(data, trained):
    printed = fairseq("validate", f"{data} {TASK} --path {trained(MMVNMT)} --batch-size 16 --cpu")
    loss = float(re.findall(r"\| loss ([\d.]+)", printed)[-1])
    assert loss == pytest.approx(torch.load(trained(MMVNMT))["extra_state"]["val_loss"], abs=2e-3)


def test_stock_models_and_criteria_work_with_the_task(trained, translate):
    criterion = "--criterion label_smoothed_cross_entropy"
    for options in (f"--arch lstm {criterion}", f"--arch mmvnmt {criterion}"):
        assert len(hypotheses(translate(trained(options, 5)))) == 21


def test_retained_dropout_varies_the_scores(trained, translate):
    path, options = trained("--arch cgru"), "--score-reference --seed"
    for flag, differ in (("", False), ("--retain-dropout", True)):
        first, second = (hypotheses(translate(path, f"{flag} {options} {s}")) for s in (1, 2))
        assert (first != second) == differ


def test_fused_adam_takes_the_steps_of_fairseqs_adam(trained):
    options = "--arch cgru --weight-decay 0.1 --adam-eps 1e-12 --dropout 0 --optimizer"
    ours, theirs = (
        torch.load(trained(f"{options} {o}", 3))["model"] for o in ("fused_adam", "adam")
    )
    torch.testing.assert_close(ours, theirs, atol=5e-4, rtol=0)
