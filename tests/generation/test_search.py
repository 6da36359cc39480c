"""Our search and scorer against fairseq's, on random models and random options."""

import copy
import random
from argparse import Namespace
from unittest import mock

import pytest
import torch
from fairseq.dataclass.configs import FairseqConfig
from fairseq.sequence_generator import SequenceGenerator
from torch.testing import assert_close

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import GROUPS, Ensemble
from fairseq_mmvnmt.generation.top_k import best_candidates
from fairseq_mmvnmt.tasks.generators import FastGenerator, FastScorer
from tests.helpers import EOS, PAD, SMALL_TRANSFORMER, batches, build, moved_right


@pytest.fixture(scope="module")
def setting(data):
    """Random models that end their sentences at varied lengths. The second is a Transformer."""
    task, cgru, _ = build(data, "--arch mmvnmt")
    _, transformer, _ = build(
        data, "--arch mmvnmt_transformer --embed-gain 5 --readout lexical", SMALL_TRANSFORMER
    )
    models = []
    for seed, model in enumerate([cgru, transformer, cgru]):
        models.append(copy.deepcopy(model).double().eval())
        torch.manual_seed(seed)
        for name, weight in models[-1].named_parameters():
            # A Transformer's embeddings have a greater gain, and certain words would tie.
            small = model is transformer and "embedding" in name
            torch.nn.init.normal_(weight, std=0.1 if small else 0.4)
    return task, models, batches(task, "valid")


def both(task, models, sample, prefixes=None, **options):
    outputs = []
    for choice in ("fast", "fairseq"):
        task.cfg.generator = choice
        generator = task.build_generator(models, Namespace(**options))
        assert isinstance(generator, FastGenerator | FastScorer) == (choice == "fast")
        outputs.append(task.inference_step(generator, models, sample, prefix_tokens=prefixes))
    task.cfg.generator = "fast"
    return outputs


def assert_same(ours, theirs):
    def essence(output):
        keys = "tokens", "score", "positional_scores"
        return [[{key: h[key].double() for key in keys} for h in nbest] for nbest in output]

    assert_close(essence(ours), essence(theirs), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("seed", range(24))
def test_both_generators_give_the_same_nbest_lists(setting, seed):
    task, models, samples = setting
    choose = random.Random(seed).choice
    sample = choose(samples)
    prefix = choose([0, 0, 1, 3, 9])
    options = {
        "beam": choose([1, 2, 5, 12, 50]),
        "max_len_a": choose([0, 0.5]),
        "max_len_b": choose([4, 12]),
        "min_len": choose([0, 1, 4]),
        "lenpen": choose([1, 0.6, 2]),
        "unnormalized": choose([False, False, True]),
        "unkpen": choose([0, -6]),
        "temperature": choose([1, 0.5]),
    }
    prefixes = sample["target"][:, :prefix] if prefix else None
    with mock.patch("fairseq_mmvnmt.generation.ensemble.rows_at_once", return_value=30):
        assert_same(
            *both(task, choose([models[:1], models[1:2], models]), sample, prefixes, **options)
        )


@pytest.mark.parametrize("members", [1, 3])
def test_both_scorers_agree_on_lists_with_shared_sources_and_prefixes(setting, members):
    task, models, samples = setting
    torch.manual_seed(0)
    inputs = samples[0]["net_input"]
    which = torch.randint(3, (120,)) * torch.randint(1, 3, (120,))
    source = inputs["src_tokens"].clone()
    source[1] = source[0]  # the same text with another image is another source
    lengths = torch.randint(1, 8, (120, 1))
    target = torch.randint(4, 7, (120, 7)).scatter(1, lengths - 1, EOS)
    target[torch.arange(7) >= lengths] = PAD
    net_input = {
        "src_tokens": source[which],
        "src_lengths": inputs["src_lengths"][which],
        "prev_output_tokens": moved_right(target),
        "images": {key: value[which] for key, value in inputs["images"].items()},
    }
    sample = {"net_input": net_input, "target": target}
    with mock.patch("fairseq_mmvnmt.generation.ensemble.rows_at_once", return_value=16):
        assert_same(*both(task, models[:members], sample, score_reference=True))


@pytest.mark.parametrize("scoring", [False, True])
def test_weights_are_laid_out_once_unless_training_may_change_them(setting, scoring):
    task, models, samples = setting
    model = copy.deepcopy(models[0])
    generator = task.build_generator([model], Namespace(score_reference=scoring, max_len_b=2))

    def layouts_in_two_batches():
        with mock.patch("fairseq_mmvnmt.tasks.generators.Ensemble", wraps=Ensemble) as made:
            for sample in samples[:2]:
                task.inference_step(generator, [model], sample)
        return made.call_count

    assert layouts_in_two_batches() == 2
    model.prepare_for_inference_(FairseqConfig())
    assert layouts_in_two_batches() == 0


@pytest.mark.parametrize("seed", range(5))
def test_best_candidates_equals_a_plain_top_k(seed):
    torch.manual_seed(seed)
    batch, beams, width, count = 3, 1 + 3 * seed, 4 * GROUPS, [1, 24, 200, 7, 100][seed]
    log_probs, so_far = torch.randn(batch * beams, width), torch.randn(batch, beams)
    expected = (log_probs.view(batch, beams, -1) + so_far[..., None]).flatten(1).topk(count)
    assert_close(best_candidates(log_probs, so_far, count), tuple(expected))


@pytest.mark.parametrize(
    "options",
    [
        {"sampling": True},
        {"no_repeat_ngram_size": 2},
        {"print_alignment": "hard"},
        {"diversity_rate": 0.5},
        {"match_source_len": True},
        {"beam": 200},
    ],
)
def test_fairseqs_generator_serves_the_options_that_ours_lacks(setting, options):
    task, models, samples = setting
    generator = task.build_generator(models[:1], Namespace(max_len_b=5, **options))
    assert isinstance(generator, SequenceGenerator)
    assert all(task.inference_step(generator, models[:1], samples[0]))


@pytest.mark.parametrize("choice", ["fast", "fairseq"])
@pytest.mark.parametrize("scoring", [False, True])
def test_nan_is_an_error_and_never_a_translation(setting, choice, scoring, monkeypatch):
    task, models, samples = setting
    monkeypatch.setattr(task, "cfg", copy.deepcopy(task.cfg))
    task.cfg.generator = choice
    model, args = copy.deepcopy(models[0]), Namespace(score_reference=scoring)
    generator = task.build_generator([model], args)
    model.network.backbone.decoder.energy.data[0] = torch.nan
    with pytest.raises(InputError, match="weights hold NaN"):
        task.build_generator([model], args)
    with pytest.raises(InputError, match="scores are NaN"):
        task.inference_step(generator, [model], samples[0])
