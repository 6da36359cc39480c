import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from torch.testing import assert_close

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.objective import LossOptions, elbo_terms
from tests.helpers import PAD, random_batch, small_network
from tests.modules import transformer_equations as equations

PRESETS = ["mmt_transformer", "mmt_transformer_paper"]


def unpadded(*batches):
    return [[row[row != PAD] for row in rows] for rows in zip(*batches, strict=True)]


@pytest.mark.parametrize("readout", ["plain", "lexical"])
@pytest.mark.parametrize("left_pad", [True, False])
@pytest.mark.parametrize("kind", [*PRESETS, "mmvnmt_transformer"])
def test_a_padded_batch_decodes_as_torchs_layers_decode_each_sentence(kind, left_pad, readout):
    network = small_network(kind, readout=readout)
    source, images, previous, target = random_batch(1, left_pad=left_pad)
    z = torch.randn(len(source), 2, dtype=torch.float64)
    logits, attention = network.decode(previous, network.read(source, images, z=z))
    for i, (x, y) in enumerate(unpadded(source, target)):
        latent = network.latent
        term = latent.to_decoder(latent.meaning(z[i : i + 1]).tanh()) if latent else 0
        expected = equations.logits_and_attention(network.backbone, x, y, term)
        assert_close(logits[i, : len(y)], expected[0])
        assert_close(attention[i, : len(y), source[i] != PAD], expected[1])


@pytest.mark.parametrize("kind", PRESETS)
def test_the_loss_and_every_gradient_equal_the_equations(kind):
    network = small_network(kind).train()
    source, _, previous, target = random_batch(2)
    ours = elbo_terms(network, source, None, previous, target, LossOptions(1, 0.1)).smoothed
    plain = 0
    for x, y in unpadded(source, target):
        logits, _ = equations.logits_and_attention(network.backbone, x, y)
        plain += label_smoothed_nll_loss(logits.log_softmax(1), y, 0.1)[0]
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in (ours, plain)))


def test_the_encoder_and_the_decoder_may_differ_in_width():
    network = small_network("mmt_transformer", encoder_embed_dim=18, readout="plain")
    source, _, previous, _ = random_batch(3)
    logits, _ = network.decode(previous, network.read(source, None))
    assert logits.isfinite().all()
    with pytest.raises(InputError, match="multiple of --encoder-attention-heads"):
        small_network("mmt_transformer", encoder_attention_heads=5)
