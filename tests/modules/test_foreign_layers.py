import pytest
import torch
import torch.nn.functional as F

from fairseq_mmvnmt.modules import foreign_layers
from fairseq_mmvnmt.modules.foreign_layers import fast_inference
from fairseq_mmvnmt.modules.kernels import product


@pytest.mark.parametrize("shape", [(24,), (37, 24), (3, 19, 24)])
@pytest.mark.parametrize("with_bias", [False, True])
def test_a_linear_layer_goes_through_our_product_and_gives_the_same(shape, with_bias, monkeypatch):
    torch.manual_seed(0)
    layer, x, calls = torch.nn.Linear(12, 7, with_bias), torch.randn(shape)[..., ::2], []
    monkeypatch.setattr(foreign_layers, "product", lambda *a: calls.append(a) or product(*a))
    with fast_inference():
        found = layer(x), F.linear(input=x, weight=layer.weight, bias=layer.bias)
    for one in found:
        torch.testing.assert_close(one, layer(x))
    assert len(calls) == 2
