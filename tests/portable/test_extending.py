"""Users' own models, through the real commands."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.demo.corpus import write_corpus
from fairseq_mmvnmt.demo.job import accuracy
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.extending import FusionOptions, ImageFusion, add_architecture
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES
from fairseq_mmvnmt.portable.user_code import import_user_dir
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import (
    ONE_RANK,
    ROOT,
    SMALL,
    TASK,
    TRAINING,
    assert_same_hypotheses,
    build,
    command,
    fairseq,
    hypotheses,
    mmvnmt,
    write,
)

TOYS = Path(__file__).with_name("toy_models")
import_user_dir(TOYS)


@pytest.fixture(scope="module")
def toy(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    line = f"{data} {TASK} {TRAINING} --criterion elbo --validate-interval 99 --save-interval 99"
    fairseq("train", f"{line} --arch toy --max-update 60 --save-dir {folder}/text")
    start = f"--warm-start {folder}/text/checkpoint_last.pt"
    fairseq("train", f"{line} --arch toy_mmvnmt {start} --max-update 20 --save-dir {folder}")
    return folder / "checkpoint_last.pt"


def test_the_manuals_page_trains_exports_translates_and_probes(tmp_path):
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    code, script = (re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "sh"))
    assert len(code.splitlines()) < 40
    (tmp_path / "my_models").mkdir()
    (tmp_path / "my_models/__init__.py").write_text(code)
    test = write_corpus(tmp_path, {"train": 1200, "valid": 60, "test": 40})["test"]
    splits = " ".join(f"--{split} {tmp_path}/{split}" for split in ("train", "valid", "test"))
    assert mmvnmt(f"prepare -s en -t de {splits} --features {tmp_path} -o {tmp_path}/data") == 0

    sizes = SMALL.replace("16", "32").replace("24", "48")
    script = script.replace("--save-dir", f"{sizes} --lr 1e-2 --dropout 0 {ONE_RANK} --save-dir")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"Verdict: the image is used" in done.stdout
    assert accuracy(test, (tmp_path / "test.out").read_text("utf-8").splitlines()) > 0.9

    done = command("mmvnmt translate --path model a", cwd=tmp_path)  # though my_models is beside it
    assert done.returncode == 1
    assert "no architecture named 'cgru_film'" in done.stderr and "--user-dir" in done.stderr


@pytest.mark.parametrize("options", ["--beam 4 --nbest 4", "--score-reference"])
def test_the_fast_search_serves_another_backbone_beside_a_cgru(
    toy, trained, translate, options, caplog
):
    for path in (toy, f"{toy}:{trained('--arch cgru')}"):
        with caplog.at_level("INFO"):
            fast = hypotheses(translate(path, options))
        assert "using fairseq's generator" not in caplog.text
        assert_same_hypotheses(fast, hypotheses(translate(path, f"{options} --generator fairseq")))


def test_another_backbone_is_exported_and_rescores(toy, data, translate, tmp_path):
    assert mmvnmt(f"export --data {data} --path {toy} -o {tmp_path}/model") == 0
    nbest = write(tmp_path / "list", [translate(toy, "--nbest 3 --post-process sentencepiece")])
    inputs = f"--nbest {nbest} --source {data}/test.en --images {data}/test.images"
    inputs += f" --image-features {data}/images.h5 --user-dir {TOYS}"
    models = f"--forward {tmp_path}/model --reference {data}/test.de"
    assert mmvnmt(f"rescore tune {inputs} {models} -o {tmp_path}/w.json") == 0
    assert (
        mmvnmt(f"rescore apply {inputs} --weights {tmp_path}/w.json --reranked {tmp_path}/r") == 0
    )

    first = next(read_nbest(tmp_path / "r")).entries[0]
    source, name = ((data / f"test.{x}").read_text().split("\n")[0] for x in ("en", "images"))
    translator = Translator.load(toy, data, image_features=data / "images.h5")
    (score,) = translator.score([source], [first.text], [name])
    assert parse_features(first.features)["forward"] == pytest.approx(score.log_prob, abs=1e-3)


def test_a_warm_start_of_another_backbone_keeps_its_scores(toy, data):
    origin = toy.parent / "text/checkpoint_last.pt"
    scores = []
    for options in (
        f"--arch toy --warm-start {origin}",
        f"--arch toy_mmvnmt --warm-start {origin}",
    ):
        task, model, _ = build(data, options, sizes="")
        task.load_dataset("valid")
        sample = task.dataset("valid").collater([task.dataset("valid")[i] for i in range(9)])
        scores.append(model.eval()(**sample["net_input"])[0])
    assert torch.equal(*scores)


def test_a_subclass_of_the_cgru_starts_from_a_cgru(data, trained):
    _, model, _ = build(data, f"--arch same --warm-start {trained('--arch cgru')}")
    torch.testing.assert_close(model.state_dict(), torch.load(trained("--arch cgru"))["model"])


def test_an_ordinary_model_translates_with_the_images_of_its_training(
    data, trained, translate, tmp_path
):
    path = trained("--arch seeing_lstm --criterion cross_entropy --image-mode noise", 5)
    default, noise, real = (
        hypotheses(translate(path, o)) for o in ("", "--image-mode noise", "--image-mode real")
    )
    assert default == noise != real
    with h5py.File(shutil.copy(data / "images.h5", tmp_path), "r+") as file:
        file.attrs["extractor"] = "other"
    with pytest.raises(InputError, match=r"from 'other', but the model takes .* 'toy'"):
        translate(path, f"--image-features {tmp_path}/images.h5")


def test_an_ordinary_model_gets_its_images_and_loads_again(data, trained, translate, tmp_path):
    path = trained("--arch seeing_lstm --criterion label_smoothed_cross_entropy", 5)
    real, none = (
        hypotheses(translate(path, f"--score-reference --image-mode {m}")) for m in ("real", "none")
    )
    assert {i for i in real if real[i] != none[i]} == {i for i in real if i % 5 != 4}

    given = f"--path {path} --data {data} -i {data}/test.en --images {data}/test.images"
    assert mmvnmt(f"score {given} --target {data}/test.de -o {tmp_path}/scores") == 0
    total, tokens = np.loadtxt(tmp_path / "scores").T
    np.testing.assert_allclose(total / tokens, [n[0][0] * np.log(2) for n in real.values()], 1e-4)
    assert mmvnmt(f"translate {given} --beam 2 -o {tmp_path}/found") == 0

    inputs = f"--nbest {data}/test.de --source {data}/test.en --images {data}/test.images"
    models = f"--forward {path} --data {data} --reference {data}/test.de"
    assert mmvnmt(f"rescore tune {inputs} {models} -o {tmp_path}/w.json") == 0
    assert (
        mmvnmt(f"rescore apply {inputs} --weights {tmp_path}/w.json --reranked {tmp_path}/r") == 0
    )
    means = [
        parse_features(s.entries[0].features)["forward.mean"] for s in read_nbest(tmp_path / "r")
    ]
    np.testing.assert_allclose(means, [n[0][0] * np.log(2) for n in real.values()], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arch forgetful", "forgetful could not be loaded again"),
        ("--arch late", "makes image.layer.bias only when it is run"),
        ("--arch misspelt", "Misspelt overrides none of"),
        ("--arch deeper", "step_function and its teacher_force give different scores"),
        ("--arch lstm_with_a_blind_encoder", "must take the keyword `images`"),
        ("--arch fconv", "A saved 'fconv' model cannot be loaded"),
    ],
)
def test_a_model_that_could_not_be_loaded_is_refused_before_training(data, options, message):
    with pytest.raises(InputError, match=message):
        build(data, options, sizes="")


@pytest.mark.parametrize(
    ("name", "option", "kind", "default", "message"),
    [
        ("cgru", "new", int, 1, "'cgru' is taken"),
        ("lstm", "new", int, 1, "fairseq has an architecture named lstm"),
        ("mine", "seed", int, 1, "cannot have --seed"),
        ("mine", "warmup_updates", int, 1, "cannot have --warmup-updates"),
        ("mine", "dropout", float, 0.1, "has --dropout twice"),
        ("mine", "new", bool, True, "a default other than True"),
        ("mine", "new", tuple, (), "cannot be saved"),
    ],
)
def test_a_name_or_an_option_that_would_be_lost_is_refused(name, option, kind, default, message):
    fields = {"__annotations__": {option: kind}, option: default}
    options = dataclass(frozen=True)(type("Options", (FusionOptions,), fields))
    before = dict(ARCHITECTURES)
    with pytest.raises(InputError, match=message):
        add_architecture(name, image=type("Fusion", (ImageFusion,), {"Options": options}))
    assert before == ARCHITECTURES


def test_a_file_never_brings_its_own_code(toy, data, tmp_path):
    shutil.copytree(TOYS, tmp_path / "toy_models")
    shutil.copy(toy, tmp_path / "toy.pt")
    done = command(
        f"fairseq-generate {data} {TASK} --user-dir {ROOT}/fairseq_mmvnmt --path toy.pt",
        cwd=tmp_path,
    )
    assert "error: There is no model named 'toy_mmvnmt'" in done.stderr
