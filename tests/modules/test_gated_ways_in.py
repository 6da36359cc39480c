"""Gated fusion and selective attention against their papers' equations, a word at a time."""

import pytest
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.objective import LossOptions, elbo_terms
from tests.helpers import PAD, WIDTH, random_batch, small_network
from tests.modules.equations import dense

KINDS = ["gated_fusion", "selective_attention", "cgru_gated_fusion", "cgru_selective_attention"]
OPTIONS = {"patch_attention_dim": 5, "patch_dropout": 0, "patch_attention_dropout": 0}


def scaled(vector):
    return (vector / vector.norm()).double() * WIDTH**0.5


def gate(fusion, state, image):
    weight = torch.cat([fusion.gate.text.weight, fusion.gate.image.weight], 1)
    return torch.sigmoid(weight @ torch.cat([state, image]) + fusion.gate.text.bias)


def gated_fusion(network, state, image):
    """Wu et al.: H = H_text + Λ ⊙ Embed_image(z)."""
    projection = network.image.projection
    embedded = projection.absent if image is None else dense(projection.linear, scaled(image))
    opening = gate(network.image, state, embedded)
    return state + opening * embedded, opening, None


def selective_attention(network, state, patches):
    """Li et al.: H_attn = softmax(Q Kᵀ / √d) V, and H = (1 - λ) H_text + λ H_attn."""
    fusion, attended, weights = network.image, network.image.absent, None
    if patches is not None:
        patches = list(map(scaled, patches))
        query = dense(fusion.query, state)
        energies = torch.stack([query @ dense(fusion.key, patch) for patch in patches])
        weights = (energies / len(query) ** 0.5).softmax(0)
        values = torch.stack([dense(fusion.value, patch) for patch in patches])
        attended = dense(fusion.output, weights @ values)
    opening = gate(fusion, state, attended)
    return (1 - opening) * state + opening * attended, opening, weights


def network_and_batch(kind, dtype=torch.float64, size=5):
    network = small_network(kind, dtype=dtype, **OPTIONS)
    source, images, previous, target = random_batch(1, size)
    if network.image.reads_patches:
        images = images._replace(features=torch.randn(size, 4, WIDTH).half().float())
    return network, (source, images, previous, target)


@pytest.mark.parametrize("kind", KINDS)
def test_states_gates_attention_and_gradients_equal_the_equations(kind):
    network, (source, images, previous, target) = network_and_batch(kind)
    plain = selective_attention if network.image.reads_patches else gated_fusion
    encoded, *_, use = network.encode(source, images)
    text = network.encode_text(source).states
    expected, gates = torch.zeros_like(text), []
    for i, j in source.ne(PAD).nonzero().tolist():
        image = images.features[i] if images.present[i] else None
        expected[i, j], opening, weights = plain(network, text[i, j], image)
        if image is not None:
            gates.append(opening.mean().item())
        if weights is not None:
            assert_close(use.attention[i, j], weights)
    assert_close(encoded.states, expected)

    weights, direction = list(network.image.parameters()), torch.randn_like(text)
    ours, theirs = (
        torch.autograd.grad((states * direction).sum(), weights, retain_graph=True)
        for states in (encoded.states, expected)
    )
    assert_close(ours, theirs, atol=1e-6, rtol=1e-6)
    totals = elbo_terms(network, source, images, previous, target, LossOptions()).gate
    assert totals.tolist() == pytest.approx([sum(gates), len(gates)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_with_no_image_gives_every_weight_a_gradient(kind):
    """Distributed training needs that."""
    network, (source, images, previous, target) = network_and_batch(kind, torch.float32)
    absent = Images(images.features, images.present & False)
    losses = elbo_terms(network.train(), source, absent, previous, target, LossOptions())
    gradients = torch.autograd.grad(losses.smoothed, list(network.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert losses.gate.tolist() == [0, 0]


@pytest.mark.parametrize("precision", ["bfloat16", "half weights"])
@pytest.mark.parametrize("kind", KINDS)
def test_low_precision_stays_close_to_float32(kind, precision):
    network, batch = network_and_batch(kind, torch.float32, 21)
    exact = elbo_terms(network, *batch, LossOptions()).smoothed
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
        network = network if precision == "bfloat16" else network.half()
        low = elbo_terms(network, *batch, LossOptions()).smoothed
    low.backward()
    assert low != exact
    assert_close(low, exact, rtol=0.01, atol=0)
