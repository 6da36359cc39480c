"""A checkpoint's configuration can neither run code nor name a file to be read."""

import re

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.tasks.command_guards import guard_commands
from tests.helpers import LSTM, TASK, TRANSFORMER, command, fairseq


@pytest.fixture
def changed(trained, tmp_path):
    """A copy of a checkpoint, with new values in one part of its configuration."""

    def change(options, part, **values):
        state = torch.load(trained(options, 5))
        saved = state["cfg"][part]
        (saved if isinstance(saved, dict) else vars(saved)).update(values)
        torch.save(state, tmp_path / "changed.pt")
        return tmp_path / "changed.pt"

    return change


@pytest.fixture
def as_user_dir(monkeypatch):
    monkeypatch.setattr(PathManager, "copy", PathManager.copy)
    loader = checkpoint_utils.load_checkpoint_to_cpu
    monkeypatch.setattr(checkpoint_utils, "load_checkpoint_to_cpu", loader)
    guard_commands()


@pytest.mark.parametrize(
    ("options", "key"),
    [
        (LSTM, "adaptive_softmax_cutoff"),
        (LSTM, "decoder_attention"),
        (TRANSFORMER, "encoder_xformers_att_config"),
    ],
)
def test_no_saved_string_is_evaluated(changed, translate, tmp_path, options, key):
    code = f"open('{tmp_path}/ran', 'w')"
    with pytest.raises(InputError, match=key):
        translate(changed(options, "model", criterion="adaptive_loss", **{key: code}))
    assert not (tmp_path / "ran").exists()


def test_that_holds_for_fairseqs_own_task_too(changed, data, tmp_path):
    path = changed(LSTM, "model", decoder_attention=f"open('{tmp_path}/ran', 'w')")
    done = command(f"fairseq-generate {data} --user-dir fairseq_mmvnmt --cpu --path {path}")
    assert "error: The checkpoint's decoder_attention" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.usefixtures("as_user_dir")
@pytest.mark.parametrize(
    ("part", "values", "message"),
    [
        ("task", {"_name": "audio_finetuning"}, "'audio_finetuning' task cannot be loaded"),
        ("criterion", {"_name": "ctc"}, "'ctc' criterion cannot be loaded"),
        ("model", {"_name": "wav2vec2"}, "'wav2vec2' model cannot be loaded"),
        ("model", {"languages": "${oc.env:HOME}"}, "languages is an expression"),
        ("model", {"_name": "transformer", "encoder": "${bmuf}"}, "encoder is an expression"),
        ("model", {"trained_source_mask": "words:/etc/hostname"}, "--source-mask must be"),
    ],
)
def test_validate_builds_only_what_is_known_to_be_safe(changed, data, part, values, message):
    path = changed("--arch cgru", part, **values)
    with pytest.raises(InputError, match=message):
        fairseq("validate", f"{data} {TASK} --path {path} --batch-size 16 --cpu")


@pytest.mark.usefixtures("as_user_dir")
def test_validate_opens_no_file_that_the_checkpoint_names(changed, data):
    files = {"image_features": "absent", "source_mask": "words:absent", "eval_meteor": "absent"}
    path = changed("--arch mmvnmt", "task", **files)
    printed = fairseq("validate", f"{data} {TASK} --path {path} --batch-size 16 --cpu")
    assert re.search(r"\| loss [\d.]+", printed)


@pytest.mark.usefixtures("as_user_dir")
def test_generate_names_a_checkpoint_that_is_cut_off(trained, translate, tmp_path):
    (tmp_path / "cut.pt").write_bytes(trained("--arch cgru").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.pt is not a whole"):
        translate(tmp_path / "cut.pt")
