"""Each hand-written backward pass against finite differences."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from torch.autograd import gradcheck
from torch.distributions import Categorical, kl_divergence

from fairseq_mmvnmt.modules.cgru.gru import GRUSequence
from fairseq_mmvnmt.modules.cgru.step import CGRUSequence
from fairseq_mmvnmt.modules.kernels import affine
from fairseq_mmvnmt.modules.softmax_loss import SoftmaxLoss

SIZES = [3, 3, 2, 1]
ROWS, HIDDEN = sum(SIZES), 2


def leaves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_gru():
    inputs = leaves((ROWS, 3 * HIDDEN), (3 * HIDDEN, HIDDEN), (3 * HIDDEN,))
    assert gradcheck(lambda *x: GRUSequence.apply(*x, SIZES), inputs)


def test_cgru():
    padding = torch.zeros(3, 1, 4, dtype=torch.float64)
    padding[1, 0, :2] = -torch.inf
    memory = (3, 4, HIDDEN), (3, 4, 3 * HIDDEN + 5), (3, HIDDEN)
    weights = (3 * HIDDEN, HIDDEN), (3 * HIDDEN,), (4 * HIDDEN, HIDDEN), (4 * HIDDEN,), (HIDDEN,)

    def run(words, keys, values, *rest):
        return CGRUSequence.apply(words, SIZES, keys, values, padding, *rest)[:2]

    assert gradcheck(run, leaves((ROWS, 3 * HIDDEN), *memory, *weights))


@pytest.mark.parametrize(("copies", "r_drop"), [(1, 0), (2, 3)])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_softmax_loss_over_several_chunks(smoothing, copies, r_drop):
    targets, counted = torch.arange(ROWS) % 5, torch.arange(ROWS) % 4 > 0

    def loss(*layer):
        return SoftmaxLoss.apply(
            *layer, targets, torch.ones_like(layer[2]), counted, smoothing, r_drop
        )[0]

    readout, weight, bias = inputs = leaves((copies, ROWS, 3), (5, 3), (5,))
    log_probs = F.linear(readout[:, counted], weight, bias).log_softmax(2)
    each = [label_smoothed_nll_loss(one, targets[counted], smoothing)[0] for one in log_probs]
    first, last = (Categorical(logits=log_probs[copy]) for copy in (0, -1))
    apart = (kl_divergence(first, last) + kl_divergence(last, first)).sum()
    with mock.patch("fairseq_mmvnmt.modules.softmax_loss.rows_at_once", return_value=4):
        torch.testing.assert_close(loss(*inputs), sum(each) / copies + r_drop / 4 * apart)
        assert gradcheck(loss, inputs)


def test_affine():
    assert gradcheck(affine, leaves((ROWS, 3), (5, 3), (5,)))
