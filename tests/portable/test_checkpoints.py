import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import torch

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.checkpoints import read_checkpoint
from tests.helpers import SMALL, TASK, TRAINING, batches, build, fairseq, hypotheses


def prior_nll(task, model, criterion):
    return [task.valid_step(s, model, criterion)[0].item() for s in batches(task, "valid")]


@pytest.mark.parametrize(
    ("first", "second"), [("cgru", "vnmt"), ("cgru", "mmvnmt"), ("vnmt", "mmvnmt")]
)
def test_a_warm_start_has_exactly_the_first_models_nll(data, trained, first, second):
    path = trained(f"--arch {first}")
    task, model, criterion = build(data, f"--arch {first}")
    model.load_state_dict(torch.load(path)["model"])
    started = build(data, f"--arch {second} --warm-start {path}")
    assert prior_nll(*started) == prior_nll(task, model, criterion)


def test_a_warm_started_run_resumes_and_loads_without_its_origin(
    data, trained, translate, tmp_path
):
    origin = Path(shutil.copy(trained("--arch cgru"), tmp_path / "NMT.pt"))
    line = (
        f"{data} {TASK} --arch mmvnmt --criterion elbo {SMALL} {TRAINING} --warm-start {origin} "
        f"--save-dir {tmp_path} --max-update"
    )
    fairseq("train", f"{line} 2 --image-mode noise")
    origin.unlink()
    fairseq("train", f"{line} 4")
    saved = read_checkpoint(tmp_path / "checkpoint_last.pt")
    assert saved.description.facts.trained_image_mode == "noise"
    assert saved.weights["latent.to_decoder.weight"].abs().sum() > 0
    assert len(hypotheses(translate(tmp_path / "checkpoint_last.pt"))) == 21


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        (
            "cgru",
            "--arch vnmt --decoder-hidden-size 8",
            "--decoder-hidden-size 24, and this model 8",
        ),
        ("cgru", "--arch vnmt --share-all-embeddings", "--share-all-embeddings False"),
        ("cgru", "--arch vnmt -s de -t en", "translates en-de"),
        ("vnmt", "--arch cgru", "has parts that this cgru lacks"),
    ],
)
def test_a_warm_start_that_cannot_fit_says_why(data, trained, first, options, message):
    with pytest.raises(InputError, match=message):
        build(data, f"{options} --warm-start {trained(f'--arch {first}')}")


def test_the_paper_preset_has_the_papers_sizes_unless_told_otherwise(data, tmp_path):
    line = f"{data} {TASK} --arch mmvnmt_paper --criterion elbo {TRAINING} --save-dir {tmp_path}"
    fairseq("train", f"{line} --max-update 1 --encoder-embed-dim 8 --disable-validation")
    cfg = Namespace(**read_checkpoint(tmp_path / "checkpoint_last.pt").description.options)
    assert (cfg.decoder_embed_dim, cfg.encoder_hidden_size, cfg.encoder_embed_dim) == (256, 256, 8)
    assert (cfg.latent_dim, cfg.image_embed_dim) == (512, 512)


def test_a_newer_format_is_refused(trained, translate, tmp_path):
    state = torch.load(trained("--arch cgru"))
    state["cfg"]["model"] |= {"format_version": 99, "an_option_of_the_future": 1}
    torch.save(state, tmp_path / "new.pt")
    with pytest.raises(InputError, match="format version 99"):
        translate(tmp_path / "new.pt")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_pickled_code(tmp_path):
    torch.save({"cfg": Touch(tmp_path / "ran")}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="could run code"):
        read_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_checkpoint_is_named(trained, tmp_path):
    (tmp_path / "cut.pt").write_bytes(trained("--arch cgru").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.pt is not a whole fairseq checkpoint"):
        read_checkpoint(tmp_path / "cut.pt")
