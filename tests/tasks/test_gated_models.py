"""Gated fusion, selective attention and the Transformer's latent, on the demo's corpus."""

import functools
import json
import re
import shutil

import h5py
import numpy as np
import pytest
import torch

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.demo.corpus import write_corpus
from fairseq_mmvnmt.demo.job import accuracy
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.model import Conditions
from tests.helpers import (
    SMALL,
    SMALL_TRANSFORMER,
    TASK,
    TRAINING,
    batches,
    build,
    fairseq,
    hypotheses,
    mmvnmt,
    write,
)

SIZES = {"train": 800, "valid": 40, "test": 40}
GATED, SELECTIVE = "gated_fusion", "selective_attention"
LATENT = "mmvnmt_transformer"
TEXT_MODELS = {GATED: "mmt_transformer", SELECTIVE: "mmt_transformer"}
TEXT_MODELS |= {f"cgru_{GATED}": "cgru", f"cgru_{SELECTIVE}": "cgru"}
ONE_LAYER = f"{SMALL_TRANSFORMER} --encoder-layers 1 --decoder-layers 1"


def options_of(arch):
    own = "--patch-attention-dim 16" if SELECTIVE in arch else ""
    return f"--arch {arch} {SMALL if 'cgru' in arch else ONE_LAYER} --dropout 0 {own}"


def built(folder, arch, more=""):
    """The task and the model."""
    return build(folder / "data", f"{options_of(arch)} {more}", sizes="")[:2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The pooled vectors are the demo's. One marked patch shows the same, and the other eight
    show any of the corpus's images."""
    folder, random = tmp_path_factory.mktemp("gated"), np.random.default_rng(0)
    write_corpus(folder, SIZES)
    vectors = np.concatenate([np.load(folder / f"{split}.npy") for split in SIZES])
    rows = np.arange(len(vectors))
    patches = np.pad(random.choice(vectors, (len(rows), 9)), [(0, 0), (0, 0), (0, 16)])
    right = random.integers(9, size=len(rows))
    patches[rows, right, :64], patches[rows, right, 64:] = vectors, 2
    names = [f"{row}-{patch}" for row, patch in enumerate(right)]
    with h5py.File(folder / "images.h5", "w") as file:
        file["features"], file["names"], file["patches"] = vectors, names, patches.astype("f2")
    line, unused = f"prepare -s en -t de --features {folder}/images.h5 --tokenized", iter(names)
    for split, size in SIZES.items():
        listed = write(folder / f"{split}.images", [next(unused) for _ in range(size)])
        line += f" --{split} {folder}/{split} --images {split}={listed}"
    assert mmvnmt(f"{line} -o {folder}/data") == 0
    return folder


@pytest.fixture(scope="module")
def model(folder):
    """A text model or, from that, one that takes images."""

    @functools.cache
    def trained(arch):
        saved, start = folder / arch, ""
        if arch in TEXT_MODELS:
            start = f"--warm-start {trained(TEXT_MODELS[arch])} --optimizer muon --lr 4e-3"
        elif arch == LATENT:
            start = f"--warm-start {trained('mmt_transformer')}"
        updates = 180 if SELECTIVE in arch or arch == LATENT else 110
        fairseq(
            "train",
            f"{folder}/data {TASK} {TRAINING} --criterion elbo {options_of(arch)} --clip-norm 1 "
            f"--batch-size 24 --max-update {updates} {start} "
            f"--disable-validation --save-interval 99 --save-dir {saved}",
        )
        export = f"export --data {folder}/data --path {saved}/checkpoint_last.pt"
        assert mmvnmt(f"{export} -o {saved}/model") == 0
        return saved / "model"

    return trained


def held_out(folder):
    return [
        (folder / f"test.{end}").read_text("utf-8").splitlines() for end in ("en", "de", "images")
    ]


def load(path, folder, **options):
    return Translator.load(path, image_features=folder / "images.h5", tokenized=True, **options)


@pytest.mark.parametrize("arch", [*TEXT_MODELS, LATENT])
def test_the_image_decides_the_ambiguous_word(arch, model, folder, tmp_path):
    examples = write_corpus(tmp_path, SIZES)["test"]
    sources, _, names = held_out(folder)
    translate = functools.partial(load(model(arch), folder).translate, sources, beam=2)
    assert accuracy(examples, translate(names)) >= 0.9
    assert accuracy(examples, translate([names[i ^ 1] for i in range(len(names))])) <= 0.1
    assert accuracy(examples, translate(None)) <= 0.5


def test_some_word_looks_mostly_at_the_one_patch_that_holds_the_answer(model, folder):
    sources, targets, names = held_out(folder)
    maps = load(model(SELECTIVE), folder).attention(sources, targets, [None, *names[1:]])
    assert maps[0].patches is None
    for found, name in zip(maps[1:], names[1:], strict=True):
        assert found.patches.shape == (len(found.source), 9)
        assert found.patches[:, int(name[-1])].max() > 0.5


@pytest.mark.parametrize("arch", TEXT_MODELS)
def test_a_warm_start_begins_with_exactly_the_text_models_scores(arch, model, folder):
    parent = model(TEXT_MODELS[arch])
    scores = []
    for name, more in ((TEXT_MODELS[arch], ""), (arch, "--image-norm centered")):
        task, started = built(folder, name, f"{more} --warm-start {parent}")
        (batch,) = batches(task, "valid", max_sentences=40)
        scores.append(started.eval()(**batch["net_input"])[0])
    assert torch.equal(*scores)
    scores[1].square().sum().backward()
    fusion = started.network.image
    opened = fusion.output if fusion.reads_patches else fusion.projection.linear
    assert opened.weight.grad.any()


def test_the_center_is_the_mean_direction_of_all_training_patches(folder):
    fusion = built(folder, SELECTIVE, "--image-norm centered")[1].network.image
    with h5py.File(folder / "images.h5") as file:
        patches = file["patches"][: SIZES["train"]].astype("f4").reshape(-1, 80)
    expected = (patches / np.linalg.norm(patches, axis=1, keepdims=True)).mean(0)
    np.testing.assert_allclose(fusion.center, expected, atol=1e-5)


def test_each_image_mode_changes_the_patches_as_it_should(folder):
    with h5py.File(folder / "images.h5") as file:
        own = torch.from_numpy(file["patches"][800:840])
    shown = {}
    for mode in ("real", "shuffled", "noise", "none"):
        task, made = built(folder, SELECTIVE, f"--image-mode {mode}")
        (batch,) = batches(task, "valid", max_sentences=40)
        inputs = batch["net_input"]
        images = made.portable.shown(
            inputs.get("images"), inputs["src_tokens"], Conditions(), False
        )
        shown[mode] = images.features[batch["id"].argsort()]
        assert images.present.all() == images.present.any() == (mode != "none")
        assert shown[mode].shape == own.shape
    assert torch.equal(shown["real"], own)
    taken_from = (shown["shuffled"][:, None] == own).flatten(2).all(2)
    assert taken_from.sum(0).eq(1).all()
    assert not taken_from.diagonal().any()
    assert (shown["noise"].mean(), shown["noise"].std()) == pytest.approx((0, 1), abs=0.03)
    assert len(shown["noise"].flatten(0, 1).unique(dim=0)) == 40 * 9
    assert not shown["none"].any()


def test_the_log_and_the_probe_show_the_same_mean_gate(model, folder, caplog, capsys, tmp_path):
    exported, data = model(SELECTIVE), folder / "data"
    caplog.set_level("INFO")
    fairseq(
        "train",
        f"{data} {TASK} {TRAINING} --criterion elbo {options_of(SELECTIVE)} --lr 1e-12 "
        f"--warm-start {exported} --max-update 1 --log-format json --no-save --save-dir {tmp_path}",
    )
    training, validation = (
        float(re.findall(f'"{name}_gate": "(.*?)"', caplog.text)[-1]) for name in ("train", "valid")
    )
    assert mmvnmt(f"probe --path {exported} --data {data} --beam 1") == 0
    printed = capsys.readouterr().out
    assert float(re.search(r"^gate: (\S+)", printed, re.M)[1]) == pytest.approx(
        validation, abs=2e-4
    )
    assert training == pytest.approx(validation, abs=0.05)
    assert "the image is used" in printed


def test_members_that_read_vectors_and_patches_share_an_ensemble(model, folder):
    members = [model(GATED), model(SELECTIVE)]
    paths = ":".join(str(path.with_name("checkpoint_last.pt")) for path in members)
    line = f"{folder}/data {TASK} --cpu --path {paths} --beam 2 --post-process sentencepiece"
    sources, _, names = held_out(folder)
    ours = load(members, folder, exact=True).translate(sources, names, beam=2)
    for generator in ("fast", "fairseq"):
        found = hypotheses(fairseq("generate", f"{line} --generator {generator}"))
        assert [nbest[0][1] for nbest in found.values()] == ours


def test_an_exported_model_records_its_patches_and_refuses_other_features(model, folder, tmp_path):
    (member,) = json.loads((model(SELECTIVE) / "model.json").read_text())["members"]
    assert [member["description"][f"image_{fact}"] for fact in ("patches", "width")] == [9, 80]
    for patches, message in (
        (None, "one vector for each image, but the model reads patches"),
        (np.ones((1, 4, 80)), "has 4 patches 80 wide, but the model takes 9 patches 80 wide"),
    ):
        with h5py.File(tmp_path / "images.h5", "w") as file:
            file["features"], file["names"] = np.ones((1, 80)), ["a"]
            if patches is not None:
                file["patches"] = patches
        with pytest.raises(InputError, match=message):
            load(model(SELECTIVE), tmp_path).translate("a man", "a")


def test_a_model_of_vectors_reads_no_patch(folder, tmp_path):
    with h5py.File(shutil.copy(folder / "images.h5", tmp_path), "r+") as file:
        file["patches"][803] = np.nan
    features = f"--image-features {tmp_path}/images.h5"
    assert batches(built(folder, GATED, features)[0], "valid")
    with pytest.raises(InputError, match=r"row 803 .* holds NaN"):
        batches(built(folder, SELECTIVE, features)[0], "valid")
