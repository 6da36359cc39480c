import itertools
import json

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from fairseq_mmvnmt.evaluation.metrics import mean_nll, text_metrics
from fairseq_mmvnmt.evaluation.significance import paired_p_value
from fairseq_mmvnmt.probing.probe import verdict
from tests.helpers import (
    SMALL,
    TASK,
    TRAINING,
    fairseq,
    hypotheses,
    mmvnmt,
    noisy_translations,
    write,
)


def probe(capsys, data, path, options="--json"):
    capsys.readouterr()
    assert mmvnmt(f"probe --data {data} --path {path} {options}") == 0
    printed = capsys.readouterr().out
    return json.loads(printed) if "--json" in options else printed


def test_the_p_value_is_sacrebleus():
    references, first, second = noisy_translations(0, 0.2, 0.25)
    metric = text_metrics([references], "none")["BLEU"]
    ours = paired_p_value(metric(first), metric(second), np.arange(60))
    test = PairedTest([("a", first), ("b", second)], {"BLEU": metric.metric}, [references], "ar")
    assert 0.01 < ours < 0.99
    assert ours == pytest.approx(test()[1]["BLEU"][1].p_value, abs=0.02)


def test_sentences_of_one_image_count_once():
    gains = np.array([3, 2, 2, 1, -1.5])
    exact = np.mean([abs(gains @ s) >= 6.5 for s in itertools.product([1, -1], repeat=5)])
    first, second = (mean_nll(np.repeat(x, 10), np.ones(50)) for x in (gains, 0 * gains))
    assert paired_p_value(first, second, np.arange(50) // 10) == pytest.approx(exact, abs=0.015)
    assert paired_p_value(first, first, np.arange(50)) == 1


@pytest.mark.parametrize(
    ("bleu", "nll", "p_bleu", "p_nll", "expected"),
    [
        (30, 1, 0.001, 0.001, "used"),
        (30, 1, 0.2, 0.001, "weak"),
        (10, 1, 0.001, 0.001, "weak"),
        (30, 1, 0.001, 0.2, "ignored"),
        (30, 3, 0.001, 0.001, "ignored"),
    ],
)
def test_the_verdict_needs_a_significant_gain_over_shuffled(bleu, nll, p_bleu, p_nll, expected):
    scores = {"real": {"BLEU": bleu, "NLL": nll}, "shuffled": {"BLEU": 20, "NLL": 2}}
    assert verdict(scores, {"BLEU": p_bleu, "NLL": p_nll}) == expected


def test_the_demos_model_uses_its_image(demo, capsys):
    folder, _ = demo
    printed = probe(capsys, folder / "data", folder / "forward/checkpoint_last.pt", "")
    assert "Verdict: the image is used" in printed
    assert printed.count("  shuffled   ") == 5


@pytest.mark.parametrize("mode", ["noise", "shuffled"])
def test_a_model_trained_on_false_images_ignores_them(demo, mode, tmp_path, capsys):
    data = demo[0] / "data"
    options = f"--arch mmvnmt --criterion elbo --image-mode {mode} --max-update 250"
    fairseq("train", f"{data} {TASK} {SMALL} {TRAINING} {options} --save-dir {tmp_path}")
    result = probe(capsys, data, tmp_path / "checkpoint_last.pt")
    assert result["scores"]["real"]["BLEU"] > 20
    assert result["verdict"] == "ignored"


def test_scores_are_fairseq_generates_on_the_sentences_with_an_image(
    data, trained, translate, capsys
):
    path = trained("--arch mmvnmt", 300)
    result = probe(capsys, data, path, "--json --split test --source-mask first:2")
    assert (result["with_image"], result["sentences"]) == (17, 21)
    references = np.delete((data / "test.de").read_text("utf-8").splitlines(), np.s_[4::5]).tolist()
    for mode in ("real", "shuffled", "none"):
        options = f"--image-mode {mode} --source-mask first:2 --post-process sentencepiece"
        found = hypotheses(translate(path, f"{options} --beam 12 --max-len-a 3 --max-len-b 50"))
        best = [nbest[0][1] for i, nbest in found.items() if i % 5 != 4]
        expected = sacrebleu.corpus_chrf(best, [references]).score
        assert result["scores"][mode]["chrF"] == pytest.approx(expected)


def test_references_with_scores_are_refused(data, trained, tmp_path, capsys):
    lines = (data / "test.de").read_text("utf-8").splitlines()
    scored = write(tmp_path / "test.de", [f"{line}\t-0.4312" for line in lines])
    model = f"--data {data} --path {trained('--arch cgru')}"
    assert mmvnmt(f"probe {model} --source {data}/test.en --reference {scored}") != 0
    assert f"{scored}:1: " in capsys.readouterr().err


def test_a_text_model_is_reported_as_ignoring_the_image(data, trained, capsys):
    result = probe(capsys, data, trained("--arch cgru"))
    assert (result["verdict"], result["latent"], result["changed"]["shuffled"]) == (
        "ignored",
        [],
        0,
    )
