import random

import numpy as np
import pytest
from scipy.stats import binomtest

from fairseq_mmvnmt.probing.readings import reading_of
from fairseq_mmvnmt.probing.shares import share_over_photographs

COOK = "Eine Köchin trägt eine Schürze.", "Ein Koch trägt eine Schürze."
PILOT = "Eine Pilotin winkt.", "Ein Pilot winkt."
SPRING = "古い温泉を見た。", "古いばねを見た。"
OPPOSITE = {"correct": "wrong", "wrong": "correct", "neither": "neither"}


@pytest.mark.parametrize(
    ("translation", "pair", "side", "complete"),
    [
        ("eine köchin trägt eine schürze .", COOK, "correct", True),
        ("Eine Küchenchefin trägt Schürze.", COOK, "correct", False),
        ("Eine Küchenchefin kocht.", COOK, "correct", False),
        ("Ein Küchenchef trägt eine Schürze.", COOK, "wrong", False),
        ("Eine Köchin trägt ein Tuch.", COOK, "correct", True),
        ("Ein Köchin trägt eine Schürze.", COOK, "neither", False),
        ("Jemand trägt eine Schürze.", COOK, "neither", False),
        ("", COOK, "neither", False),
        ("Ein Pilot winkt eine Weile.", PILOT, "wrong", True),
        ("Es winkt uns gerade eine Pilotin.", PILOT, "correct", True),
        ("l&apos; avocate parle .", ("L’avocate parle.", "L’avocat parle."), "correct", True),
        ("ein roter hut", ("ein hut", "ein roter hut"), "wrong", True),
        ("ein hut fällt", ("ein hut", "ein roter hut"), "correct", True),
        ("die mütze", ("ein hut", "ein roter hut"), "neither", False),
        ("hund jagt katze", ("hund jagt katze", "katze jagt hund"), "correct", True),
        ("ein hut", ("Ein Hut.", "ein hut"), "neither", False),
        ("昔の温泉が見えました", SPRING, "correct", True),
        ("古い 温 泉 を 見 た 。", SPRING, "correct", True),
        ("古い温室を見た。", SPRING, "neither", False),
        ("古いはねを見た。", SPRING, "neither", False),
        ("テニスコートだ", ("コートだ。", "テニスコートだ。"), "wrong", True),
        ("コートです", ("コートだ。", "テニスコートだ。"), "correct", True),
        ("ノートだ", ("コートだ。", "テニスコートだ。"), "neither", False),
        ("他去了河岸", ("他到了河岸。", "他到了银行。"), "correct", True),
    ],
)
def test_a_translations_reading(translation, pair, side, complete):
    assert reading_of(translation, *pair) == (side, complete)


def test_exchanging_the_two_translations_exchanges_the_readings():
    draw = random.Random(0)
    for _ in range(500):
        found, a, b = (" ".join(draw.choices("abcd山川", k=draw.randint(1, 6))) for _ in range(3))
        assert reading_of(found, a, b).side == OPPOSITE[reading_of(found, b, a).side]


@pytest.mark.parametrize("wins", [0, 31, 40])
def test_lines_that_repeat_a_photographs_outcome_do_not_narrow_the_interval(wins):
    expected = binomtest(wins, 40).proportion_ci(method="wilson")
    for repeats in (1, 6):
        photographs = np.arange(40).repeat(repeats)
        share = share_over_photographs(photographs < wins, photographs)
        assert (share.low, share.high) == pytest.approx(expected, abs=0.003)


def test_the_interval_covers_the_truth_when_photographs_differ():
    draw, photographs = np.random.default_rng(0), np.arange(60).repeat(5)
    chances = draw.beta(0.8, 0.2, (1000, 60)).repeat(5, 1)
    shares = [share_over_photographs(draw.random(300) < row, photographs) for row in chances]
    assert 0.93 < np.mean([share.low < 0.8 < share.high for share in shares]) < 0.97
