"""Each hand-written backward pass against finite differences."""

from unittest import mock

import pytest
import torch
from torch.autograd import gradcheck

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


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_softmax_loss_over_several_chunks(smoothing):
    targets = torch.arange(ROWS) % 5
    with mock.patch("fairseq_mmvnmt.modules.softmax_loss.rows_at_once", return_value=4):
        assert gradcheck(
            lambda *x: SoftmaxLoss.apply(*x, targets, smoothing)[0], leaves((ROWS, 3), (5, 3), (5,))
        )


def test_affine():
    assert gradcheck(affine, leaves((ROWS, 3), (5, 3), (5,)))
