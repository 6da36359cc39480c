"""Each faster layout of a decoder's weights, memory and state, against the plain one."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fairseq_mmvnmt.modules.kernels import in_half_precision, prepacked, product
from tests.helpers import VOCABULARY, random_batch, small_network

BACKBONES = ["mmvnmt", "mmvnmt_transformer"]


def readouts(network, memory, start, words):
    """Of hypotheses that begin from the sentences `start`, and read the rows of `words`."""
    step = network.backbone.step_function(torch.float64)
    state = network.backbone.initial_state(start)
    found = []
    for last in [None, *words]:
        state, decoded = step(memory, last, state)
        found.append(decoded.readout)
    return found


@pytest.mark.parametrize("kind", BACKBONES)
@pytest.mark.parametrize("sentences", [[0, 0, 0, 1, 3, 3, 4], [2], [1, 1]])
@torch.no_grad()
def test_unequal_numbers_of_hypotheses_read_the_memory_as_their_own_copies(kind, sentences):
    network, sentences = small_network(kind), torch.tensor(sentences)
    memory = network.read(*random_batch(1)[:2])
    copies, words = memory.reorder(sentences), torch.randint(VOCABULARY, (4, len(sentences)))
    assert_close(
        readouts(network, memory.for_search().for_rows(sentences), copies, words),
        readouts(network, copies, copies, words),
    )


@pytest.mark.parametrize(("keys", "query"), [(1, 1), (15, 300), (300, 300)])
@torch.no_grad()
def test_attention_without_exponentials_survives_extreme_weights(keys, query):
    network = small_network(dtype=torch.float32)
    network.backbone.decoder.keys.weight.mul_(keys)
    memory = network.read(*random_batch(0)[:2])
    queries = query * torch.randn(5, 3, 1, memory.keys.size(2))
    expected = (memory.keys.unsqueeze(1) + queries).sigmoid()
    assert_close(memory.for_search().sigmoids(queries), expected)


@torch.no_grad()
def test_a_step_is_the_same_before_and_after_it_has_a_table_of_words():
    network = small_network()
    memory = network.read(*random_batch(0)[:2])
    step, state = (
        network.backbone.step_function(torch.float64),
        network.backbone.initial_state(memory),
    )
    words = torch.randint(VOCABULARY, (5,))
    first, *_, last = (step(memory, words, state)[1].readout for _ in range(4))
    assert step._table is not None
    assert_close(last, first)


@pytest.mark.parametrize("stored", [torch.float16, torch.float32])
@pytest.mark.parametrize("rows", [1, 7, 100])
def test_a_packed_weight_gives_the_plain_product(stored, rows):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(rows, 300),
        torch.randn(600, 300).to(stored).float(),
        torch.randn(600),
    )
    assert_close(product(x, prepacked(weight), bias), F.linear(x, weight, bias), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", BACKBONES)
@torch.no_grad()
def test_a_network_in_half_precision_is_a_copy_with_rounded_weights(kind):
    network, (source, images, previous, _) = (
        small_network(kind, dtype=torch.float32),
        random_batch(0),
    )

    def logits(one):
        return one.decode(previous, one.read(source, images))[0]

    before, half = logits(network), in_half_precision(network)
    assert logits(network).equal(before)
    assert_close(logits(half), before, atol=0.02, rtol=0)
    assert_close(logits(half), logits(network.half().float()))


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_layer_that_derives_its_weight_can_be_halved():
    layer, x = torch.nn.utils.weight_norm(torch.nn.Linear(4, 3)), torch.randn(2, 4)
    assert_close(in_half_precision(layer)(x), layer(x), atol=0.01, rtol=0)


@torch.no_grad()
def test_a_transformer_reads_its_past_alike_through_the_fused_kernel_that_a_gpu_uses():
    network = small_network("mmvnmt_transformer")
    memory, words = network.read(*random_batch(0)[:2]), torch.randint(VOCABULARY, (20, 5))
    plain = readouts(network, memory, memory, words)
    dropout = network.backbone.decoder.attention.dropout
    dropout.rate, dropout.at_inference = 1e-12, True  # only that kernel has dropout
    assert_close(readouts(network, memory, memory, words), plain)


@pytest.mark.parametrize("kind", BACKBONES)
@torch.no_grad()
def test_a_step_on_another_device_reads_no_result_and_mixes_in_no_tensor_of_the_host(kind):
    network = small_network(kind)
    memory = network.read(*random_batch(0)[:2])
    memory = type(memory)(*(part.to("meta") for part in memory))  # tensors with no values
    rows = torch.zeros(7, dtype=torch.long, device="meta")
    unequal = memory.for_search().for_rows(rows)
    found = readouts(network.to("meta"), unequal, memory.reorder(rows), [rows] * 3)
    assert found[-1].shape == (7, network.backbone.softmax_layer()[0].size(1))
