"""Decoding from a given z, and the image's effect on each word, held to the plain equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.errors import InputError
from tests.modules import equations

SOURCES = ["a red dog sees a cat", "a dog", "a dog"]
TARGETS = ["ein rot hundehund hund", "hund", "hund"]
IMAGES = [np.eye(6, dtype=np.float32)[0], np.eye(6, dtype=np.float32)[3], None]


@pytest.fixture(scope="module")
def translator(data, trained):
    """One in which z and the image matter a good deal."""
    translator = Translator.load(trained("--arch mmvnmt"), data, tokenized=True)
    network = translator.engine.models[0].network
    with torch.no_grad():
        torch.manual_seed(0)
        for weight in (*network.latent.parameters(), *network.image.parameters()):
            weight.normal_(std=0.4)
    return translator


@torch.no_grad()
def token_log_probs(translator, source, target, image=None, z=None):
    engine = translator.engine
    network = engine.models[0].network
    (x,), (y,) = map(torch.tensor, (engine.source.encode([source]), engine.target.encode([target])))
    if z is None:
        image = None if image is None else torch.tensor(image)
        z = equations.prior_and_posterior(network, x, image, y)[0].mean
    logits, _ = equations.logits_and_attention(network, x, y, z)
    return logits.log_softmax(1)[range(len(y)), y]


def test_scores_at_a_given_z_follow_the_equations(translator):
    torch.manual_seed(1)
    z = torch.randn(3, translator.engine.models[0].latent_width)
    expected = [
        token_log_probs(translator, source, target, z=row).sum().item()
        for source, target, row in zip(SOURCES, TARGETS, z, strict=True)
    ]
    found = translator.score(SOURCES, TARGETS, z=z.requires_grad_())
    assert [score.log_prob for score in found] == pytest.approx(expected, abs=1e-3)
    assert abs(expected[1] - expected[2]) > 0.01  # equal pairs are not scored as one


def test_the_z_of_an_image_stands_for_that_image(translator):
    z = translator.embed(SOURCES, IMAGES).z_mean
    sources, given = ["", *SOURCES], [np.zeros_like(z[0]), *z]  # an empty line has its row too
    found = translator.nbest(sources, None, 2, beam=2, z=given)[1:]
    expected = translator.nbest(SOURCES, IMAGES, 2, beam=2)
    assert [[t.text for t in n] for n in found] == [[t.text for t in n] for n in expected]
    assert [n[0].score for n in found] == pytest.approx([n[0].score for n in expected], abs=1e-4)
    assert abs(found[1][0].score - found[2][0].score) > 1e-3
    assert translator.translate("a dog", z=z[1]) == translator.translate("a dog", IMAGES[1])
    assert translator.translate([], z=[]) == []


def test_a_faulty_z_is_named(translator, data, trained):
    (z,) = translator.embed(["a dog"]).z_mean
    for faulty, message in (
        (z, r"for each of 1 sentences, but its shape is \(\d+,\)"),
        ([z, z], r"its shape is \(2, "),
        ([z * np.nan], "NaN"),
        ([z, z[1:]], "z must hold"),
        (0.5, "not 0.5"),
    ):
        with pytest.raises(InputError, match=message):
            translator.translate(["a dog"], z=faulty)
    with pytest.raises(InputError, match="not both"):
        translator.score(["a dog"], ["hund"], samples=2, z=[z])
    with pytest.raises(InputError, match="needs a model with a latent"):
        Translator.load(trained("--arch cgru"), data).translate("a dog", z=z)
    with pytest.raises(InputError, match="not an ensemble"):
        Translator.load([trained("--arch mmvnmt")] * 2, data).translate("a dog", z=z)


def test_a_words_effect_is_that_of_its_subwords(translator):
    found = translator.image_effect([*SOURCES, "a dog"], [*TARGETS, ""], [*IMAGES, IMAGES[0]])
    assert [[one.word for one in words] for words in found] == [*map(str.split, TARGETS), []]
    for source, target, image, words in zip(SOURCES, TARGETS, IMAGES, found, strict=False):
        seeing, blind = (token_log_probs(translator, source, target, one) for one in (image, None))
        sizes = [len(tokens) - 1 for tokens in translator.engine.target.encode(target.split())]
        expected = [part.sum().item() for part in (seeing - blind)[:-1].split(sizes)]
        assert [one.effect for one in words] == pytest.approx(expected, abs=1e-3)
    assert abs(found[0][2].effect) > 0.01 and found[2][0].effect == pytest.approx(0, abs=1e-5)


def test_an_image_has_no_effect_on_a_model_of_text_alone(data, trained):
    translator = Translator.load(trained("--arch cgru"), data)
    assert translator.image_effect(["a dog"], ["hund"], IMAGES[:1]) == [[("hund", 0)]]


def test_text_with_no_spaces_is_divided_into_whole_characters(data, trained):
    translator = Translator.load(trained("--arch mmvnmt"), data)
    codec = translator.engine.target
    style = replace(codec.style, form=replace(codec.style.form, spaced=False))
    translator.engine.target = replace(codec, style=style, multi30k_form=False)
    (words,) = translator.image_effect(["a dog"], ["犬が走る"], IMAGES[:1])  # spelt in bytes
    assert [one.word for one in words] == list("犬が走る")
