"""The Python interface and its three commands, held to fairseq-generate and to the equations."""

import math
import re

import numpy as np
import pytest
import torch

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.errors import InputError
from tests.helpers import (
    SMALL,
    TASK,
    TRAINING,
    command,
    fairseq,
    hypotheses,
    mmvnmt,
    stored,
    write_corpus,
    write_photos,
)
from tests.modules import equations

MMVNMT = "--arch mmvnmt --kl-anneal-updates 999"


@pytest.fixture(scope="module")
def triples(corpus):
    sources, targets = (
        (corpus / f"test.{x}").read_text("utf-8").splitlines() for x in ("en", "de")
    )
    return sources, targets, [row if row.any() else None for row in np.load(corpus / "test.npy")]


def test_nbest_lists_and_scores_equal_fairseq_generates(data, trained, translate, triples):
    sources, targets, images = triples
    paths = [trained("--arch mmvnmt", 300), trained("--arch cgru")]
    path, options = ":".join(map(str, paths)), "--generator fairseq --post-process sentencepiece"
    translator = Translator.load(paths, data, tokenized=True)

    search = "--beam 4 --nbest 4 --max-len-a 3 --max-len-b 50 --required-batch-size-multiple 1"
    expected = hypotheses(translate(path, f"{options} {search}")).values()
    found = translator.nbest(sources, images, 4, beam=4)
    assert [[t.text for t in nbest] for nbest in found] == [[t for _, t in n] for n in expected]

    expected = hypotheses(translate(path, f"{options} --score-reference")).values()
    scores = translator.score(sources, targets, images)
    in_bits = [score.log_prob / score.tokens / math.log(2) for score in scores]
    assert in_bits == pytest.approx([nbest[0][0] for nbest in expected], abs=1e-4)


def test_importance_sampling_equals_integrating_over_the_prior(data, trained):
    translator = Translator.load(trained("--arch vnmt --latent-dim 1"), data)
    network = translator.engine.models[0].network
    with torch.no_grad():  # make z matter, and q unlike p
        torch.manual_seed(0)
        network.latent.to_decoder.weight.normal_(std=0.3)
        network.latent.meaning.weight.normal_(std=0.5)
        network.latent.meaning.bias.zero_()
        network.latent.prior.mean.weight.zero_()
        for layer, bias in ((network.latent.prior, 1), (network.latent.posterior, 0.4)):
            layer.log_variance.weight.zero_()
            layer.log_variance.bias.fill_(bias)
        network.latent.posterior.mean.bias += 0.3
        (x,), (y,) = (
            torch.tensor(translator.engine.source.encode(["a dog"])),
            torch.tensor(translator.engine.target.encode(["rot"])),
        )
        prior, _ = equations.prior_and_posterior(network, x, None, y)
        quantiles = prior.icdf((torch.arange(200)[:, None] + 0.5) / 200)
        logits = torch.stack(
            [equations.logits_and_attention(network, x, y, z)[0] for z in quantiles]
        )
    expected = logits.softmax(2)[:, range(len(y)), y].prod(1).mean().log().item()

    estimates = translator.score(["a dog"] * 100, ["rot"] * 100, samples=100)
    assert np.mean([score.log_prob for score in estimates]) == pytest.approx(expected, abs=0.05)
    assert abs(translator.score(["a dog"], ["rot"])[0].log_prob - expected) > 0.1


def test_embeddings_are_the_mean_annotation_and_the_prior(data, trained, triples):
    sources, _, images = triples
    translator = Translator.load(trained(MMVNMT), data)
    found, network = translator.embed(sources, images), translator.engine.models[0].network
    cgru = network.backbone
    for i in (0, 4, 20):
        (x,) = torch.tensor(translator.engine.source.encode([sources[i]]))
        image = None if images[i] is None else torch.tensor(images[i])
        with torch.no_grad():
            h = equations.annotations(cgru.encoder, equations.embed(cgru.source_embedding, x))
            prior, _ = equations.prior_and_posterior(network, x, image, x)
        np.testing.assert_allclose(found.source[i], h.mean(0), atol=1e-5)
        np.testing.assert_allclose(found.z_mean[i], prior.mean, atol=1e-4)
        np.testing.assert_allclose(found.z_log_variance[i], prior.variance.log(), atol=1e-4)
    assert Translator.load(trained("--arch cgru"), data).embed(sources).z_mean.shape == (21, 0)


def test_sampling_z_is_seeded_and_leaves_the_model_as_it_was(data, trained, triples):
    sources, _, images = triples
    translator = Translator.load(trained(MMVNMT), data)
    best = translator.translate(sources, images)
    draws = translator.sample(sources, images, 3, scale=100)
    assert any(len({one.text for one in sentence}) > 1 for sentence in draws)
    assert draws == translator.sample(sources, images, 3, scale=100)
    assert translator.translate(sources, images) == best
    assert [one.text for (one,) in translator.sample(sources, images, 1, scale=0)] == best


def test_faulty_input_is_named(data, trained):
    translator = Translator.load(trained(MMVNMT), data)
    for sentences, images, message in (
        (["a", "b"], [None], "2 sentences but 1 images"),
        (["a"], [np.ones(5)], "5 wide"),
        (["a"], [np.full(6, np.nan)], "NaN"),
        (["a"], ["missing.jpg"], "no photograph at missing.jpg"),
        (["a " * 2000], None, "the limit is 1,024"),
    ):
        with pytest.raises(InputError, match=message):
            translator.translate(sentences, images)
    assert translator.translate([]) == []


def test_the_demo_model_takes_ordinary_text_and_resolves_contrastive_pairs(demo, tmp_path, caplog):
    folder, _ = demo
    model = f"--data {folder}/data --path {folder}/forward/checkpoint_last.pt"
    store = f"--image-features {folder}/data/images.h5"
    sources, targets, names = (
        (folder / f"data/test.{end}").read_text("utf-8").splitlines()
        for end in ("en", "de", "images")
    )
    (tmp_path / "list").write_text(f"{names[0]}\n\n{names[1]}\n")
    typed = sources[0].capitalize().replace(" .", ".")
    done = command(
        f"mmvnmt translate {model} {store} --images {tmp_path}/list",
        input=f"{typed}\r\n\r\n{typed}",
    )
    assert done.stdout.splitlines() == [
        text.replace(" .", ".") for text in (targets[0], "", targets[1])
    ]
    assert done.stderr == ""

    (tmp_path / "wrong").write_text("\n".join(targets[i ^ 1] for i in range(200)), "utf-8")
    line = (
        f"score {model} {store} --source {folder}/data/test.en --images {folder}/data/test.images "
        f"--target {folder}/data/test.de --contrast {tmp_path}/wrong"
    )
    assert mmvnmt(f"{line} -o {tmp_path}/scores") == mmvnmt(f"{line} --image-mode none") == 0
    seeing, blind = map(float, re.findall(r"accuracy: ([\d.]+)%", caplog.text))
    assert seeing >= 95 and blind == 50
    assert np.loadtxt(tmp_path / "scores").shape == (200, 4)


def test_a_photograph_goes_through_the_extractor_of_training(
    small_extractor, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    name, weights = small_extractor
    write_photos(tmp_path, ["a.png", "b.png"])
    write_corpus(tmp_path / "text", {"train": 16})
    (tmp_path / "list").write_text("a.png\nb.png\n" * 8)
    assert mmvnmt(f"features extract . --model {name} --weights {weights} -o images.h5") == 0
    images = "--images train=list --features images.h5"
    assert mmvnmt(f"prepare -s en -t de --train text/train {images} -o data") == 0
    options = "--arch mmvnmt --criterion elbo --max-update 2 --disable-validation --image-dropout 0"
    fairseq("train", f"data {TASK} {SMALL} {TRAINING} {options}")

    common = "--data data --path checkpoints/checkpoint_last.pt"
    line = f"embed {common} -i text/train.en --images list"
    assert mmvnmt(f"{line} --extractor-weights {weights} -o photos.npz") == 0
    assert mmvnmt(f"{line} --image-features images.h5 -o store.npz") == 0
    z = [np.load(f"{origin}.npz")["z_mean"] for origin in ("photos", "store")]
    np.testing.assert_allclose(*z, atol=1e-4)
    translator = Translator.load(
        "checkpoints/checkpoint_last.pt", "data", extractor_weights=weights
    )
    by_photo, by_vector, other = (
        translator.embed(["a"], [image]).z_mean
        for image in ("a.png", stored("images.h5")["a.png"], "b.png")
    )
    assert np.abs(by_photo - by_vector).max() < np.abs(by_photo - other).max() / 100

    with pytest.raises(InputError, match="every sentence that this model was trained on had one"):
        translator.translate("a")

    capsys.readouterr()
    assert (
        mmvnmt(f"translate {common} --image a.png --extractor-weights {weights} --nbest 2 a") == 0
    )
    assert re.fullmatch(r"(0\t-[\d.]+\t.*\n){2}", capsys.readouterr().out)
    for option, message in (
        ("", "--extractor-weights"),
        ("--extractor resnet50", "both 'resnet50"),
    ):
        assert mmvnmt(f"translate {common} --image a.png {option} a") == 1
        assert message in capsys.readouterr().err
