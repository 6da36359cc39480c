import subprocess
import sys

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from fairseq_mmvnmt.modules import kernels
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.image import FusionOptions, ImageFusion, Images
from fairseq_mmvnmt.modules.latent import DiagonalGaussian
from fairseq_mmvnmt.portable.batches import noise_images


@pytest.mark.parametrize("rows", [1, 16, 17, 64, 301])
@pytest.mark.parametrize(("inputs", "outputs"), [(24, 40), (40, 24), (1, 1)])
def test_fast_products_equal_float64_ones(rows, inputs, outputs):
    torch.manual_seed(rows)
    x = torch.randn(rows, 2 * inputs)[:, :inputs]  # not contiguous
    weight, bias, d = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(rows, outputs)
    expected = (x.double() @ weight.double().t() + bias).float()
    close = {"atol": 1e-4, "rtol": 1e-4}
    assert_close(kernels.product(x, weight, bias), expected, **close)
    assert_close(kernels.product(x, kernels.prepacked(weight), bias), expected, **close)
    assert_close(kernels.weight_gradient(d, x), (d.double().t() @ x.double()).float(), **close)


def test_fast_tanh():
    x = torch.linspace(-100, 100, 50_001)
    assert_close(kernels.tanh_(x.clone()), x.tanh(), atol=3e-7, rtol=0)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_rate_in_every_lane_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropout, x = Dropout(rate), torch.ones(100_000, 4)
    dropped = dropout(x)
    assert_close((dropped == 0).float().mean(0), torch.full((4,), rate), atol=0.006, rtol=0)
    assert dropped.max() == pytest.approx(1 / (1 - rate), rel=1e-3)
    assert dropout(torch.ones(3, 3)).shape == (3, 3)
    assert dropout.eval()(x) is x


def test_kl_equals_torch_distributions():
    torch.manual_seed(0)
    q, p = (DiagonalGaussian(*torch.randn(2, 50, 8, dtype=torch.float64) * 3) for _ in range(2))
    normals = (Normal(g.mean, (g.log_variance / 2).exp()) for g in (q, p))
    assert_close(q.kl_to(p), kl_divergence(*normals))


def test_samples_have_the_gaussians_moments():
    torch.manual_seed(0)
    draws = DiagonalGaussian(torch.full((50_000, 1), 2.0), torch.tensor(9.0).log()).sample()
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((2, 3), abs=0.05)


def test_noise_follows_the_seed_the_update_and_the_sentence_but_not_the_batch():
    def noise(ids, seed=1, update=1):
        batch = {"ids": torch.tensor(ids), "present": torch.tensor(ids) != 9}
        return noise_images(batch, (4000,), seed, update).features

    alone = noise([7])[0]
    assert torch.equal(noise([3, 9, 7])[2], alone)
    assert not noise([9]).any()
    assert (alone.mean().item(), alone.std().item()) == pytest.approx((0, 1), abs=0.06)
    for other in (noise([3]), noise([7], seed=2), noise([7], update=2)):
        assert not torch.equal(other[0], alone)


def test_image_dropout_withholds_its_share_in_training_only():
    torch.manual_seed(0)
    fusion = ImageFusion(FusionOptions(image_dropout=0.25), 3, None)
    images = Images(torch.randn(4000, 3), torch.ones(4000, dtype=torch.bool))
    assert fusion.eval().prepared(images, torch.float32).present.all()
    assert not fusion.absence_learnt
    features, present = fusion.train().prepared(images, torch.float32)
    assert 0.22 < (~present).float().mean() < 0.28
    assert_close(features.norm(dim=1), present.float())
    assert fusion.absence_learnt


@pytest.mark.parametrize("fault", ["None", "lambda x, *more: x[:, :2]"])
def test_products_fall_back_if_torch_drops_or_changes_its_private_calls(fault):
    code = f"""
import torch, types
torch.ops.mkldnn._linear_pointwise = types.SimpleNamespace(default={fault})
from fairseq_mmvnmt.modules.kernels import prepacked, product
x, weight = torch.randn(20, 3), torch.randn(5, 3)
torch.testing.assert_close(product(x, prepacked(weight)), x @ weight.t())
"""
    subprocess.run([sys.executable, "-c", code], check=True)
