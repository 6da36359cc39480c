"""The pruned search and the rough softmax, against the exact ones."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.beam_search import SearchOptions, beam_search
from fairseq_mmvnmt.generation.ensemble import Ensemble
from fairseq_mmvnmt.generation.likely_words import RoughSoftmax, likely_among
from fairseq_mmvnmt.generation.pruned_search import PrunedSearch
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.modules.narrow_weights import ByteLayer
from tests.helpers import EOS, PAD, random_batch, small_network

needs_bytes = pytest.mark.skipif(not ByteLayer.is_available(), reason="no 8-bit products here")
MEMBERS = [["mmvnmt"], ["mmvnmt_transformer"], ["mmvnmt", "mmvnmt_transformer"]]


@torch.no_grad()
def random_models(kinds, seed, size):
    """Backbones that end their sentences at varied lengths, and their memories of a batch."""
    networks = [small_network(kind, seed, torch.float32) for kind in kinds]
    for network in networks:
        network.backbone.decoder.word_bias[EOS] += 0.3
        network.backbone.decoder.word_bias[PAD] -= 9  # as after any training
    source, images, *_ = random_batch(seed, size)
    return [n.backbone for n in networks], [n.read(source, images) for n in networks]


@pytest.mark.parametrize("kinds", MEMBERS)
@pytest.mark.parametrize(
    ("size", "options"),
    [
        (1, SearchOptions(beam=5, max_length=9)),
        (9, SearchOptions(beam=1, max_length=9)),
        (9, SearchOptions(beam=12, max_length=12, length_penalty=0.6)),
        (4, SearchOptions(beam=50, max_length=5, min_length=3, length_penalty=0)),
    ],
)
def test_with_a_wide_margin_it_finds_what_the_exact_search_ranks_first(kinds, size, options):
    backbones, memories = random_models(kinds, options.beam, size)
    expected = [nbest[0] for nbest in beam_search(Ensemble(backbones), memories, options)]
    with mock.patch("fairseq_mmvnmt.generation.ensemble.rows_at_once", return_value=40):
        assert_close(
            PrunedSearch(backbones)(memories, options, np.full(size, 60)),
            expected,
            atol=1e-4,
            rtol=0,
        )


@pytest.mark.parametrize("kinds", MEMBERS)
@torch.no_grad()
def test_a_narrow_margin_does_less_work_and_reports_nearly_true_scores(kinds):
    backbones, memories = random_models(kinds, 0, 20)
    rows = []
    for margin in 60, 1:
        with mock.patch.object(
            Ensemble, "advance", autospec=True, side_effect=Ensemble.advance
        ) as run:
            found = PrunedSearch(backbones)(
                memories, SearchOptions(12, max_length=8), np.full(20, margin)
            )
        rows.append(
            sum(len(call.args[2]) for call in run.call_args_list if call.args[2] is not None)
        )
    assert rows[1] < 0.8 * rows[0]
    targets = torch.nn.utils.rnn.pad_sequence([best.tokens for best in found], True, PAD)
    true = score_translations(Ensemble(backbones), memories, torch.arange(20), targets)
    assert_close(
        torch.cat([h.positional_scores for h in found]), true[targets != PAD], atol=0.01, rtol=0
    )


@pytest.mark.parametrize("size", [1, 40])
def test_nan_is_an_error_and_never_a_translation(size):
    backbones, memories = random_models(["cgru"], 0, size)
    backbones[0].decoder.word.weight.data[0, 0] = torch.nan
    with pytest.raises(InputError, match="scores are NaN"):
        PrunedSearch(backbones)(memories, SearchOptions(min_length=0), np.full(size, 3))


def peaked_layer(seed, rows=50, words=3000, width=64):
    """A softmax layer and readouts that favour a few words each, as trained ones do."""
    torch.manual_seed(seed)
    weight, bias = torch.randn(words, width) / 8, torch.randn(words) / 2
    favoured = weight[torch.randint(4, words, (rows, 3))].sum(1)
    return (weight + 1, bias + 20), 10 * favoured


@needs_bytes
@pytest.mark.parametrize(("members", "words"), [(1, 3000), (1, 2999), (2, 3000)])
def test_the_rough_softmax_misses_no_likely_word_and_is_within_a_hundredth_of_a_nat(members, words):
    layers, readouts = zip(*(peaked_layer(seed, 50, words) for seed in range(members)), strict=True)
    each = [
        (h @ weight.t() + bias).softmax(1)
        for (weight, bias), h in zip(layers, readouts, strict=True)
    ]
    exact = torch.stack(each).mean(0).log()
    rough, needed = RoughSoftmax(layers).likely(readouts, 3), likely_among(exact, 3, 24)
    assert {*zip(*needed[:2], strict=True)} <= {*zip(*rough[:2], strict=True)}
    assert len(rough.rows) < exact.numel() / 50
    np.testing.assert_allclose(rough.log_probs, exact[rough.rows, rough.words], atol=0.01)


@needs_bytes
@pytest.mark.parametrize("scale", [0, 50])
def test_the_rough_softmax_gives_up_on_flat_scores_and_on_huge_ones(scale):
    layer, readouts = peaked_layer(0)
    assert RoughSoftmax([layer]).likely([scale * readouts], 3) is None


def test_a_flat_distribution_gives_only_its_best_words():
    torch.manual_seed(0)
    log_probs = torch.rand(3, 1000).log_softmax(1)
    likely, best = likely_among(log_probs, 3, 10), log_probs.topk(10)
    assert likely.rows.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert likely.words.tolist() == best.indices.flatten().tolist()
    assert likely.log_probs.tolist() == best.values.flatten().tolist()
