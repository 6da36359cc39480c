import copy

import pytest
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.modules.kernels import Linear
from fairseq_mmvnmt.optim.muon import MuonAndAdam, orthogonalised


def test_orthogonalising_keeps_the_singular_vectors_and_takes_their_values_near_one():
    torch.manual_seed(0)
    matrices = torch.randn(3, 8, 20, dtype=torch.float64) * torch.tensor([1e-4, 1, 50]).view(
        3, 1, 1
    )
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    middle = left.mT @ orthogonalised(matrices) @ right.mT
    values = middle.diagonal(dim1=1, dim2=2)
    assert_close(middle, values.diag_embed())
    assert values.min() > 0.65 and values.max() < 1.2


def test_an_overflow_under_a_gradient_scaler_moves_no_weight():
    layer, scaler = Linear(4, 3), torch.amp.GradScaler("cpu")
    before = layer.weight.clone()
    scaler.scale(layer(torch.full((2, 4), torch.inf)).sum()).backward()
    scaler.step(MuonAndAdam(layer.parameters(), fused=True))
    assert layer.weight.equal(before)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch is older than 2.9")
def test_matrices_move_as_under_torchs_muon_and_the_rest_as_under_adam_also_after_resuming():
    torch.manual_seed(0)
    ours = torch.nn.Sequential(Linear(6, 10), Linear(10, 6))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    settings = {"lr": 0.01, "weight_decay": 0.5}
    others = [
        torch.optim.Muon([x.weight for x in theirs], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([layer.bias for layer in theirs], **settings),
    ]
    saved = None
    for _ in range(4):
        optimizer = MuonAndAdam(ours.parameters(), **settings)
        optimizer.load_state_dict(saved or optimizer.state_dict())
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for each in (optimizer, *others):
            each.step()
        saved = optimizer.state_dict()
    for one, other, first in zip(*(x.parameters() for x in (ours, theirs, start)), strict=True):
        assert (one - other).norm() < 0.05 * (other - first).norm()  # torch's is in bfloat16
