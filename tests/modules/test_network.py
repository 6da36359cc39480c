from unittest import mock

import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from torch.distributions import kl_divergence
from torch.testing import assert_close

from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.objective import LossOptions, elbo_terms
from tests.helpers import DEVICES, PAD, random_batch, small_network
from tests.modules import equations

KINDS = ["cgru", "vnmt", "mmvnmt"]
VARIANTS = {
    "paper": {"posterior": "independent"},
    "tuned": {"readout": "lexical", "encoder_embed_dim": 4},
}


def each_sentence(network, source, images, target):
    for i in range(len(source)):
        x, y = source[i][source[i] != PAD], target[i][target[i] != PAD]
        image = images.features[i] if images.present[i] else None
        latent = network.latent and equations.prior_and_posterior(network, x, image, y)
        yield x, y, latent or (None, None)


def gradients(network, loss):
    names, weights = zip(*network.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, weights), strict=True))


@pytest.mark.parametrize("left_pad", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_padded_batch_decodes_as_the_equations_decode_each_sentence(kind, left_pad):
    network = small_network(kind)
    source, images, previous, target = random_batch(1, left_pad=left_pad)
    logits, attention = network.decode(previous, network.read(source, images))
    for i, (x, y, (prior, _)) in enumerate(each_sentence(network, source, images, target)):
        expected = equations.logits_and_attention(network, x, y, prior and prior.mean)
        assert_close(logits[i, : len(y)], expected[0])
        assert_close(attention[i, : len(y), source[i] != PAD], expected[1])


@pytest.mark.parametrize(
    ("dtype", "size", "tolerance"), [(torch.float64, 5, 1e-6), (torch.float32, 21, 2e-3)]
)
@pytest.mark.parametrize("kind", [*KINDS, *VARIANTS])
def test_the_elbo_and_every_gradient_equal_the_equations(kind, dtype, size, tolerance):
    network = small_network(
        "mmvnmt" if kind in VARIANTS else kind, dtype=dtype, **VARIANTS.get(kind, {})
    )
    source, images, previous, target = random_batch(2, size)
    draws = [0.7, -1.3]
    noise = iter(draws)
    with mock.patch("torch.randn_like", lambda x: torch.full_like(x, next(noise))):
        losses = elbo_terms(network, source, images, previous, target, LossOptions(2, 0.1, True))

    smoothed = nll = prior_nll = kl = 0
    for x, y, (prior, posterior) in each_sentence(network, source, images, target):

        def losses_at(z, x=x, y=y):
            log_probs = equations.logits_and_attention(network, x, y, z)[0].log_softmax(1)
            return label_smoothed_nll_loss(log_probs, y, 0.1)

        for draw in draws:
            drawn = losses_at(posterior and posterior.mean + draw * posterior.stddev)
            smoothed, nll = smoothed + drawn[0] / 2, nll + drawn[1] / 2
        prior_nll += losses_at(prior and prior.mean)[1]
        kl += kl_divergence(posterior, prior) if prior else nll.new_zeros(0)

    close = {"atol": tolerance, "rtol": tolerance}
    assert_close(losses[:4], (smoothed, nll, kl, prior_nll), **close)
    assert_close(
        gradients(network, losses.smoothed + losses.kl.sum()),
        gradients(network, smoothed + kl.sum()),
        **close,
    )


@pytest.mark.parametrize("kind", [*KINDS, "mmt_transformer_paper", "mmvnmt_transformer"])
def test_one_step_at_a_time_equals_teacher_forcing(kind):
    network = small_network(kind)
    source, images, previous, target = random_batch(3)
    with torch.no_grad():
        memory = network.read(source, images)
        whole, _ = network.decode(previous, memory)
        backbone = network.backbone
        step, state = backbone.step_function(torch.float64), backbone.initial_state(memory)
        for j in range(target.size(1)):
            state, decoded = step(memory, previous[:, j] if j else None, state)
            logits = torch.nn.functional.linear(decoded.readout, *backbone.softmax_layer())
            real = target[:, j] != PAD
            assert_close(logits[real], whole[real, j])


@pytest.mark.parametrize("left_pad", [True, False])
def test_with_no_latent_the_image_is_the_first_source_word(left_pad):
    network = small_network("cgru_image")
    source, images, previous, target = random_batch(1, left_pad=left_pad)
    logits, _ = network.decode(previous, network.read(source, images))
    for i, (x, y, _) in enumerate(each_sentence(network, source, images, target)):
        image = equations.projected(network, images.features[i] if images.present[i] else None)
        assert_close(
            logits[i, : len(y)], equations.logits_and_attention(network, x, y, None, image)[0]
        )


def test_the_features_of_a_sentence_without_an_image_are_ignored():
    network = small_network()
    source, images, _, _ = random_batch(4)
    changed = network.read(source, Images(torch.randn_like(images.features), images.present))
    same = (changed.values == network.read(source, images).values).flatten(1).all(1)
    assert same.tolist() == (~images.present).tolist()


def test_a_text_only_prior_needs_no_image_but_its_posterior_uses_one():
    network = small_network(text_only_prior=True)
    source, images, previous, target = random_batch(5)
    assert_close(network.read(source, None), network.read(source, images))
    kl = elbo_terms(network, source, images, previous, target, LossOptions()).kl.sum()
    assert torch.autograd.grad(kl, network.image.projection.linear.weight)[0].abs().sum() > 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bfloat16", "float16", "half weights"])
@pytest.mark.parametrize("kind", ["mmvnmt", "mmvnmt_transformer"])
def test_low_precision_stays_close_to_float32(kind, precision, device):
    network = small_network(kind, dtype=torch.float32).to(device)
    source, images, previous, target = random_batch(6, 21)
    source, previous, target = (x.to(device) for x in (source, previous, target))
    images = Images(*(x.to(device) for x in images))

    def run():
        with mock.patch("torch.randn_like", torch.ones_like):
            losses = elbo_terms(network, source, images, previous, target, LossOptions(1, 0.1))
        return losses.smoothed + losses.kl.sum()

    def flat(loss):
        return torch.cat([g.flatten().float() for g in gradients(network, loss).values()])

    exact = run()
    exact_gradient = flat(exact)
    if precision == "half weights":
        network.half()
        low = run()
    else:
        with torch.autocast(device, getattr(torch, precision)):
            low = run()
    assert low != exact
    assert_close(low, exact, rtol=0.01, atol=0)
    assert (flat(low) - exact_gradient).norm() < 0.05 * exact_gradient.norm()
