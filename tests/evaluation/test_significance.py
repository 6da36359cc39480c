"""The test over runs and sentences, on a metric that is the mean of made-up sentence scores."""

import numpy as np
import pytest
from scipy import stats

from fairseq_mmvnmt.evaluation import significance
from fairseq_mmvnmt.evaluation.metrics import Measured
from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT, p_value_over_runs

SENTENCES = 100


def p_value(*systems):
    runs = [[Measured(s[:, None] / SENTENCES, lambda n: n[0]) for s in runs] for runs in systems]
    return p_value_over_runs(*runs, np.arange(SENTENCES))


def scoring(scores, random):
    """Runs with exactly these scores, whose sentences vary."""
    noise = random.normal(0, 3, (len(scores), SENTENCES))
    return noise - noise.mean(1, keepdims=True) + np.array(scores)[:, None]


@pytest.mark.parametrize(
    ("ours", "theirs", "star"),
    [
        ([33.6, 30.05, 29.7], [30, 30, 30], False),
        ([33.6, 30.05, 29.7], [30], False),
        ([33.6, 31.05, 28.7], [30, 31, 29], False),
        ([33, 33, 33], [30, 30, 30], True),
        ([33.2, 32.7, 33.1], [30], True),
        ([33, 35.1, 30.9], [30, 32, 28], True),  # runs that share their seeds
        ([32.7, 33, 33.3], [30.3, 30, 29.7], True),  # and runs that do not
    ],
)
def test_a_star_needs_a_gain_that_the_runs_share(ours, theirs, star):
    random = np.random.default_rng(0)
    assert (p_value(scoring(ours, random), scoring(theirs, random)) < SIGNIFICANT) == star


def test_where_the_seeds_are_all_the_noise_the_test_is_welchs():
    random, ours, theirs = np.random.default_rng(0), [90, 60, 75, 40], [20, 50, 35]
    expected = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
    found = p_value(scoring(ours, random), scoring(theirs, random))
    assert found == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("seed_noise", [0, 0.5, 5])
def test_equal_systems_seldom_get_a_star(seed_noise, monkeypatch):
    monkeypatch.setattr(significance, "TRIALS", 500)
    random = np.random.default_rng(0)

    def system():
        habits = random.normal(0, 2, SENTENCES)
        return habits + random.normal(0, seed_noise, (3, 1)) + random.normal(0, 3, (3, SENTENCES))

    assert np.mean([p_value(system(), system()) < SIGNIFICANT for _ in range(500)]) <= SIGNIFICANT
