"""An exported folder is the whole model, wherever it goes."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.errors import InputError
from tests.helpers import (
    SMALL,
    TASK,
    TRAINING,
    command,
    fairseq,
    mmvnmt,
    write,
    write_corpus,
    write_photos,
)

MMVNMT = "--arch mmvnmt --kl-anneal-updates 999"


@pytest.fixture(scope="module")
def ensemble(trained):
    return [trained(MMVNMT), trained("--arch cgru --share-all-embeddings")]


@pytest.fixture(scope="module")
def exported(data, ensemble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    assert mmvnmt(f"export --data {data} --path {':'.join(map(str, ensemble))} -o {folder}") == 0
    return folder


@pytest.fixture(scope="module")
def moved(small_extractor, tmp_path_factory):
    """A model of photographs, whose data folder and checkpoint are gone."""
    work, home = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("home")
    name, weights = small_extractor
    write_photos(home, ["a.png", "b.png"])
    write_corpus(work, {"train": 16})
    write(work / "list", ["a.png", "b.png"] * 8)
    assert mmvnmt(f"features extract {home} --model {name} --weights {weights} -o {work}/h5") == 0
    images = f"--images train={work}/list --features {work}/h5 --tokenized"
    assert mmvnmt(f"prepare -s en -t de --train {work}/train {images} -o {work}/data") == 0
    options = (
        f"--arch mmvnmt --criterion elbo --max-update 9 --disable-validation --save-dir {work}"
    )
    fairseq("train", f"{work}/data {TASK} {SMALL} {TRAINING} {options}")
    checkpoint = work / "checkpoint_last.pt"
    saved = torch.load(checkpoint, weights_only=False)
    torch.manual_seed(0)
    for key, weight in saved["model"].items():  # so little training finds no use for the image
        if ".latent." in key:
            weight.normal_(std=0.08)
    torch.save(saved, checkpoint)
    assert mmvnmt(f"export --data {work}/data --path {checkpoint} -o {work}/model") == 0
    before = Translator.load(checkpoint, work / "data", extractor_weights=weights)
    (expected,) = before.nbest(["A dog runs."], [home / "a.png"], 2)
    shutil.move(work / "model", home)
    assert not any(str(work).encode() in path.read_bytes() for path in (home / "model").iterdir())
    shutil.rmtree(work)
    return home, weights, expected


def test_an_exported_ensemble_gives_its_checkpoints_results(data, corpus, ensemble, exported):
    sources, images = (
        (data / "test.en").read_text().splitlines(),
        list(np.load(corpus / "test.npy")),
    )
    bare, alone = Translator.load(ensemble, data), Translator.load(exported)
    assert alone.nbest(sources, images, 3) == bare.nbest(sources, images, 3)


def test_a_moved_model_translates_with_a_photograph(moved):
    home, weights, expected = moved
    line = f"mmvnmt translate --path model --extractor-weights {weights} --nbest 2 --image"
    outputs = [
        command(f"{line} {name}", cwd=home, input="A dog runs.").stdout
        for name in ("a.png", "b.png")
    ]
    assert outputs[0] == "".join(f"0\t{one.score:.4f}\t{one.text}\n" for one in expected)
    assert outputs[0] != outputs[1]


def test_a_photograph_may_be_a_path_bytes_a_pil_image_or_pixels(moved):
    home, weights, _ = moved
    translator, path = Translator.load(home / "model", extractor_weights=weights), home / "a.png"
    pixels = np.array(Image.open(path))
    forms = [path, str(path), path.read_bytes(), Image.open(io.BytesIO(path.read_bytes())), pixels]
    forms += [pixels / 255, torch.tensor(pixels).permute(2, 0, 1), home / "b.png"]
    *same, other = translator.embed(["a"] * len(forms), forms).z_mean
    assert np.abs(same - same[0]).max() < np.abs(other - same[0]).max() / 100
    assert translator.translate("a dog", pixels) == translator.translate("a dog", path.read_bytes())
    for image, message in (
        (pixels - 300.0, "must lie from 0 to 1"),
        (np.ones((1, 96)), "neither one vector nor the pixels"),
        (b"text", "not a whole photograph"),
        ({}, "An image is a path"),
    ):
        with pytest.raises(InputError, match=message):
            translator.translate("a", image)


def test_loading_imports_no_fairseq_and_leaves_the_process_alone(exported, ensemble, data):
    code = f"""
import ctypes, logging, sys, torch
from unittest import mock

def process():
    root, allowed = logging.getLogger(), set(torch.serialization.get_safe_globals())
    return root.level, root.handlers[:], sys.excepthook, torch.get_rng_state().tolist(), allowed

before = process()
with mock.patch.object(ctypes, "CDLL", wraps=ctypes.CDLL) as libraries:
    from fairseq_mmvnmt import Translator
    Translator.load("{exported}").sample(["A dog runs."], count=2)
    Translator.load("{ensemble[0]}", "{data}").translate("A dog runs.")
assert mock.call(None) not in libraries.call_args_list  # which is how malloc is reached
assert "fairseq" not in sys.modules
assert process() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_folder_that_lacks_any_file_or_has_a_damaged_one_is_refused(exported, tmp_path):
    files = list(exported.iterdir())
    assert len(files) == 5
    for file in files:
        copy = shutil.copytree(exported, tmp_path / file.stem)
        (copy / file.name).write_bytes(file.read_bytes()[:-9])
        with pytest.raises(InputError, match=f"{file.name} is (cut off|damaged)"):
            Translator.load(copy)
        (copy / file.name).unlink()
        with pytest.raises(InputError, match=f"(lacks|has no) {file.name}"):
            Translator.load(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trained_source_mask": "words:secret"}, "--source-mask must be"),
        ({"image_extractor": "${oc.env:HOME}"}, "is an expression"),
        ({"latent_dim": "64"}, "--latent-dim must be at least 1, not '64'"),
        ({"latent_dim": 3}, "do not fit"),
        ({"_name": "os.system"}, "no architecture named 'os.system'"),
    ],
)
def test_a_description_is_checked(exported, tmp_path, change, message):
    path = shutil.copytree(exported, tmp_path / "model") / "model.json"
    manifest = json.loads(path.read_text())
    manifest["members"][0]["description"] |= change
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        Translator.load(path.parent)


def test_a_model_on_the_hub_is_fetched_by_its_client(exported, tmp_path):
    """From the client's own cache, so that no network is needed."""
    cached = tmp_path / "models--someone--tiny"
    shutil.copytree(exported, cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    options = {"env": os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}}
    done = command(f"mmvnmt translate --path hf://someone/tiny:{exported} dog", **options)
    assert done.stdout == Translator.load(exported).translate("dog") + "\n"
    done = command("mmvnmt translate --path hf://someone/other dog", **options)
    assert done.stderr.startswith("error: hf://someone/other cannot be fetched")


def test_every_command_takes_the_folder_and_the_same_image_options(
    data, corpus, trained, tmp_path, capsys
):
    assert mmvnmt(f"export --data {data} --path {trained(MMVNMT)} -o {tmp_path}/model") == 0
    text, target = f"--source {data}/test.en", f"{data}/test.de"
    outputs = []
    for images in (
        f"--images {data}/test.images --image-features {data}/images.h5",
        f"--images {data}/test.images --data {data}",
        f"--image-features {corpus}/test.npy",
        f"--image-features {corpus}",
    ):
        model = f"--path {tmp_path}/model {images}"
        capsys.readouterr()
        for line in (
            f"translate {model} {text} --nbest 2",
            f"score {model} {text} --target {target} --image-mode shuffled",
            f"embed {model} {text} -o {tmp_path}/z.npz --overwrite",
            f"probe {model} {text} --reference {target} --beam 1",
            f"evaluate {model} {text} -r {target} {target} --report {tmp_path}/page --overwrite",
        ):
            assert mmvnmt(line) == 0
        outputs.append((capsys.readouterr().out, np.load(tmp_path / "z.npz")["z_mean"].tolist()))
    assert all(output == outputs[0] for output in outputs)
    assert mmvnmt(f"doctor --path {tmp_path}/model") == 0


def test_training_starts_from_an_exported_model(data, trained, tmp_path):
    assert mmvnmt(f"export --data {data} --path {trained('--arch cgru')} -o {tmp_path}/model") == 0
    first, second = (
        torch.load(trained(f"--arch vnmt --warm-start {origin}", 1))["model"]
        for origin in (tmp_path / "model", trained("--arch cgru"))
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_export_replaces_only_an_export(data, trained, tmp_path, capsys):
    line = f"export --data {data} --path {trained('--arch cgru')} -o {tmp_path}/model"
    assert [mmvnmt(line), mmvnmt(line), mmvnmt(f"{line} --overwrite")] == [0, 1, 0]
    write(tmp_path / "model/README.md", ["mine"])
    assert mmvnmt(f"{line} --overwrite") == 1
    assert "holds README.md" in capsys.readouterr().err
    assert (tmp_path / "model/README.md").exists()


def test_half_precision_halves_the_weights_and_keeps_the_scores(exported, corpus, tmp_path):
    assert mmvnmt(f"export --path {exported} --half -o {tmp_path}/half") == 0
    whole, half = (f / "weights-1.safetensors" for f in (exported, tmp_path / "half"))
    assert half.stat().st_size < 0.52 * whole.stat().st_size
    pairs = [(corpus / f"test.{side}").read_text("utf-8").splitlines() for side in ("en", "de")]
    scores = (
        [score.log_prob for score in Translator.load(path.parent).score(*pairs)]
        for path in (whole, half)
    )
    np.testing.assert_allclose(*scores, atol=0.02)
