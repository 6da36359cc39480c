import math

import pytest
import torch
from fairseq.logging import metrics

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.objective import LossOptions
from tests.helpers import PAD, batches, build


def evaluate(data, options, update=0, training=True):
    """The criterion's loss and logged figures, and the model's own terms, on one batch."""
    options += " --image-dropout 0" * ("mmvnmt" in options)
    task, model, criterion = build(data, f"--dropout 0 {options}")
    if model.network.latent:  # a new posterior equals the prior
        torch.nn.init.normal_(model.network.latent.posterior.mean.weight, std=0.02)
    sample = batches(task, "valid")[0]
    model.train(training).set_num_updates(update)
    torch.manual_seed(1)
    loss, _, log = criterion(model, sample)
    torch.manual_seed(1)
    terms = model(
        **sample["net_input"], target=sample["target"], loss_options=LossOptions(prior_nll=True)
    )
    with metrics.aggregate(new_root=True) as logged:
        criterion.reduce_metrics([log])
    return loss.item(), logged.get_smoothed_values(), terms, sample, model


def plain_nll(model, sample):
    logits = model(**sample["net_input"])[0].transpose(1, 2)
    nll = torch.nn.functional.cross_entropy
    return nll(logits, sample["target"], ignore_index=PAD, reduction="sum").item()


def test_by_default_the_loss_is_kl_plus_reconstruction(data):
    loss, logged, terms, sample, model = evaluate(data, "--arch mmvnmt")
    bits_a_token = 1 / math.log(2) / sample["ntokens"]
    assert loss == pytest.approx((terms.reconstruction + terms.kl.sum()).item())
    expected = {
        "neg_elbo": loss * bits_a_token,
        "reconstruction": terms.reconstruction.item() * bits_a_token,
        "prior_nll": plain_nll(model, sample) * bits_a_token,
        "kl": terms.kl.sum().item() / 8,
        "active_dims": (terms.kl / 8 > 0.01).sum().item(),
    }
    assert {name: logged[name] for name in expected} == pytest.approx(expected, abs=2e-3)


def test_cgru_has_plain_cross_entropy_and_no_kl(data):
    loss, logged, _, sample, model = evaluate(data, "--arch cgru --free-bits 1")
    assert loss == pytest.approx(plain_nll(model, sample), rel=1e-5)
    assert (logged["kl"], logged["active_dims"]) == (0, 0)


@pytest.mark.parametrize(("update", "weight"), [(0, 0.01), (49, 0.5), (500, 1)])
def test_annealing_scales_the_kl(data, update, weight):
    loss, _, terms, _, _ = evaluate(data, "--arch vnmt --kl-anneal-updates 100", update)
    assert loss == pytest.approx((terms.reconstruction + weight * terms.kl.sum()).item())


def test_free_bits_put_a_floor_under_each_dimension(data):
    floor = evaluate(data, "--arch vnmt")[2].kl.median().item() / 8
    loss, _, terms, _, _ = evaluate(data, f"--arch vnmt --free-bits {floor}")
    paid = sum(max(floor * 8, kl) for kl in terms.kl.tolist())
    assert loss == pytest.approx(terms.reconstruction.item() + paid)


def test_validation_loss_is_the_priors_nll_whatever_the_posterior_knows(data):
    options = "--arch mmvnmt --label-smoothing 0.1"
    loss, logged, _, sample, model = evaluate(data, options, update=3, training=False)
    assert loss == pytest.approx(plain_nll(model, sample), rel=1e-5)
    assert logged["loss"] == logged["prior_nll"] != logged["neg_elbo"]


@pytest.mark.parametrize("option", ["--latent-samples 0", "--label-smoothing 1", "--free-bits -1"])
def test_an_option_out_of_range_is_named(data, option):
    with pytest.raises(InputError, match=option.split()[0]):
        build(data, f"--arch vnmt {option}")
