"""What a GPU does differently, against the CPU's way. Keeping the padding also runs on a CPU."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.modules.cuda_graphs import LossGraphs, fits_graphs
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.objective import LossOptions, elbo_terms
from tests.helpers import DEVICES, needs_cuda, random_batch, small_network

KINDS = ["cgru_tuned", "mmvnmt", "cgru_image", "mmvnmt_transformer", "gated_fusion"]
CHANGES = {"cgru_tuned": {"encoder_embed_dim": 4}, "mmvnmt": {"posterior_reads": "embeddings"}}


def network_of(kind, **changes):
    return small_network(kind, **CHANGES.get(kind, {}) | changes).train()


def on(device, batch):
    source, images, previous, target = batch
    moved = Images(*(part.to(device) for part in images))
    return source.to(device), moved, previous.to(device), target.to(device)


def outcome(terms, network, batch, options):
    """Every figure, and every gradient."""
    with mock.patch("torch.randn_like", torch.ones_like):
        losses = terms(network, *batch, options)
    return losses, torch.autograd.grad(3 * losses.total, list(network.parameters()))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("left_pad", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_working_through_the_padding_changes_no_loss_and_no_gradient(kind, left_pad, device):
    network, batch = network_of(kind), random_batch(1, 7, left_pad)
    options = LossOptions(1, 0.1, True)
    expected = outcome(elbo_terms, network, batch, options)
    with mock.patch("fairseq_mmvnmt.modules.packing.PADDED_DEVICES", {device}):
        found = outcome(elbo_terms, network.to(device), on(device, batch), options)
    assert_close(found, expected, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_with_no_dropout_r_drops_two_runs_are_as_one(kind):
    network, batch = network_of(kind), random_batch(2, 7)
    once, twice = (
        outcome(elbo_terms, network, batch, LossOptions(1, 0.1, True, r_drop=r_drop))
        for r_drop in (0, 5)
    )
    assert_close(twice[0].total, once[0].total)
    assert_close(twice[0][:4], once[0][:4])
    assert_close(twice[1], once[1])


def test_r_drop_withholds_an_image_from_both_runs_or_from_neither():
    """Or else it would teach the model to ignore the image."""
    network, batch = network_of("gated_fusion", image_dropout=0.5), random_batch(3, 20)
    losses = elbo_terms(network, *batch, LossOptions(r_drop=5))
    assert_close(losses.smoothed, losses.reconstruction)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", KINDS)
def test_graphs_give_each_batch_its_own_loss_under_the_present_weights(kind, precision):
    network, graphs = network_of(kind, dtype=torch.float32).cuda(), LossGraphs()
    options, low = LossOptions(1, 0.1, True, r_drop=5), precision == "bfloat16"
    assert fits_graphs(network, options)
    with mock.patch.object(
        torch.cuda.CUDAGraph, "replay", autospec=True, side_effect=torch.cuda.CUDAGraph.replay
    ) as replay:
        for seed in range(8):
            batch = on("cuda", random_batch(seed, 40 + 8 * (seed % 2)))

            def terms(way):
                def run(*inputs):
                    with torch.autocast("cuda", torch.bfloat16) if low else nullcontext():
                        return way(*inputs)

                return run

            found, expected = (
                outcome(terms(w), network, batch, options) for w in (graphs, elbo_terms)
            )
            assert_close(found[0], expected[0], rtol=0.02 if low else 1e-4, atol=1e-3)
            ours, plain = (torch.cat([g.flatten() for g in side[1]]) for side in (found, expected))
            assert (ours - plain).norm() < (0.05 if low else 1e-3) * plain.norm()
            with torch.no_grad():
                for weight in network.parameters():
                    weight.mul_(0.9)
    assert replay.call_count == 6


@needs_cuda
def test_each_replay_draws_its_dropout_from_the_present_seed():
    network = network_of("mmvnmt_transformer", dtype=torch.float32, dropout=0.3).cuda()
    batch, graphs, totals = on("cuda", random_batch(1, 40)), LossGraphs(), []
    for seed in (0, 0, 1, 2, 1):
        torch.manual_seed(seed)
        totals.append(graphs(network, *batch, LossOptions()).total.item())
    assert totals[2] == pytest.approx(totals[4], rel=1e-6)
    assert totals[2] != pytest.approx(totals[3], rel=1e-4)
