import math
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import sacrebleu
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.rescoring.fitting import least_squares
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder
from fairseq_mmvnmt.text.lines import read_lines, write_lines
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import ROOT, command, hypotheses, mmvnmt

FORWARD, BACKWARD = "--arch mmvnmt", "--arch cgru -s de -t en"
STOCK = "--criterion label_smoothed_cross_entropy --arch"
TRANSFORMER = (
    f"{STOCK} transformer --encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 16 "
    "--decoder-embed-dim 16 --encoder-ffn-embed-dim 8 --decoder-ffn-embed-dim 8"
)


def test_least_squares_equals_numpys():
    torch.manual_seed(0)
    x, y = torch.randn(90, 5) + 1, torch.randn(90, 3)
    weight, bias = least_squares(x, y)
    expected = np.linalg.lstsq(np.c_[x, np.ones(90)], y.numpy(), rcond=None)[0]
    np.testing.assert_allclose(np.c_[weight, bias], expected.T, atol=1e-4)


@pytest.mark.parametrize("options", [FORWARD, f"{STOCK} lstm", TRANSFORMER])
@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_a_sentences_vector_does_not_depend_on_its_batch(data, trained, options, pooling):
    encoder = SentenceEncoder(trained(options, 5), data, pooling)
    tokens = encoder.model.source.encode(["a dog", "", "a red cat sits on grass", "Ω"])
    alone = torch.cat([encoder.vectors([sentence]) for sentence in tokens])
    assert_close(encoder.vectors(tokens), alone, atol=1e-5, rtol=1e-4)
    assert len(alone.unique(dim=0)) == 4
    first = next(read_lines(data / "train.en"))
    assert encoder.model.source.encode([first]) == encoder.stored_sentences(data, "train", 1)


@pytest.fixture(scope="module")
def fitted(data, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    shutil.copytree(data, folder / "data")
    shutil.copy(trained(FORWARD), folder / "forward.pt")
    shutil.copy(trained(BACKWARD), folder / "backward.pt")
    models = f"--forward {folder}/forward.pt --backward {folder}/backward.pt"
    assert mmvnmt(f"rescore map --data {folder}/data {models} -o {folder}/map.npz") == 0
    return folder


@pytest.fixture
def moved(fitted, tmp_path, monkeypatch):
    """The fitted folder, elsewhere, with a Moses list in which the reference comes last."""
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "moved"))
    references = list(read_lines(fitted / "data/test.de"))
    lines = (
        f"{i} ||| {references[i - back]} ||| LM0= -1 ||| -1"
        for i in range(len(references))
        for back in (3, 2, 1, 0)
    )
    write_lines(tmp_path / "moved/moses.gz", lines)
    return references


APPLY = "rescore apply --nbest moses.gz --source data/test.en --mapping map.npz"


def test_the_script_finds_references_in_a_moses_and_a_fairseq_list(moved, translate, tmp_path):
    output = translate("forward.pt", "--nbest 2 --max-len-b 1")  # too short to be the answer
    write_lines(tmp_path / "fairseq.out", [output])
    script = f"python {ROOT}/scripts/rescore.py {APPLY.removeprefix('rescore')}"
    done = command(f"{script} --nbest {tmp_path}/fairseq.out", cwd=".")
    assert done.returncode == 0, done.stderr
    chosen = done.stdout.splitlines()
    assert sum(a == b for a, b in zip(chosen, moved, strict=True)) >= 17


def test_one_list_and_no_mapping_prints_the_systems_own_best(trained, translate, tmp_path, capsys):
    write_lines(tmp_path / "out", [translate(trained(FORWARD), "--nbest 5")])
    joined = hypotheses(translate(trained(FORWARD), "--post-process sentencepiece"))
    capsys.readouterr()
    assert mmvnmt(f"rescore apply --nbest {tmp_path}/out") == 0
    assert capsys.readouterr().out.splitlines() == [nbest[0][1] for nbest in joined.values()]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{APPLY} --source data/valid.en", "has 27 sentences but moses.gz has 21"),
        (f"{APPLY} --mapping forward.pt", "is not a mapping"),
        (f"{APPLY} -o data/test.en", "exists"),
        (f"{APPLY} --nbest nothing -o new", "nothing: No such file"),
        ("rescore apply --nbest moses.gz --nbest moses.gz", "need --weights or a feature"),
        (
            "rescore map --data data --forward forward.pt --backward forward.pt -o new",
            "must translate de-en",
        ),
    ],
)
def test_bad_input_gets_one_message_and_no_output(moved, tmp_path, line, message, capsys):
    assert mmvnmt(line) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert not (tmp_path / "moved/new").exists()


def test_a_checkpoint_that_changed_since_fitting_is_refused(moved, trained, capsys):
    shutil.copy(trained(BACKWARD, 5), "backward.pt")
    assert mmvnmt(APPLY) == 1
    assert "backward.pt has changed" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["mlp", "contrastive"])
def test_a_learnt_mapping_retrieves_translations(moved, kind, caplog, capsys):
    lists = "--nbest moses.gz --source data/test.en --reference data/test.de"
    line = f"rescore map --data data --forward forward.pt --backward backward.pt --kind {kind}"
    assert mmvnmt(f"{line} --epochs 60 {lists if kind == 'contrastive' else ''} -o new.npz") == 0
    assert float(re.findall(r"27 validation pairs: ([\d.]+)%", caplog.text)[0]) > 50
    assert mmvnmt(f"{APPLY} --mapping new.npz") == 0
    assert sum(map(str.__eq__, capsys.readouterr().out.splitlines(), moved)) >= 17


def test_both_oracles_find_the_reference(moved, capsys):
    for more in ("", "--backward backward.pt --data data"):
        assert mmvnmt(f"rescore oracle --nbest moses.gz --reference data/test.de {more}") == 0
        assert capsys.readouterr().out.splitlines() == moved


def test_the_papers_table_agrees_with_the_single_commands(moved, tmp_path, capsys):
    write_lines(tmp_path / "moved/nmt", [f"{text} ball" for text in moved])
    common = "--source data/test.en --mapping map.npz"
    assert mmvnmt(f"rescore table --smt moses.gz --nmt nmt --reference data/test.de {common}") == 0
    printed = capsys.readouterr().out
    rows = {
        row[0]: row[1:] for line in printed.splitlines()[:6] if (row := line[2:-2].split(" | "))
    }
    # The Moses list's own bests are other sentences' references.
    for column, lists in ((5, "--nbest nmt --top 1 --trust-order"), (1, "--top 30")):
        for row, line in (
            ("BLEU oracle", "oracle --reference data/test.de"),
            ("linear map", f"apply {common}"),
        ):
            assert mmvnmt(f"rescore {line} --nbest moses.gz {lists}") == 0
            chosen = capsys.readouterr().out.splitlines()
            assert rows[row][column] == f"{sacrebleu.corpus_bleu(chosen, [moved]).score:.2f}"
    assert sum(map(int, re.findall(r"^ +(?:0|-?\d+ to -?\d+) +(\d+)", printed, re.M))) == 3 * 21


@pytest.mark.parametrize("forward", ["--arch mmvnmt", f"{STOCK} lstm"])
def test_model_features_are_fairseqs_scores_and_are_cached(
    moved, trained, translate, forward, capsys
):
    shutil.copy(trained(forward), "scorer.pt")
    lists = "--nbest moses.gz --source data/test.en"
    tune = (
        f"rescore tune {lists} --reference data/test.de --data data --forward scorer.pt "
        "--backward backward.pt --mapping map.npz"
    )
    if "mmvnmt" in forward:
        assert mmvnmt(f"{tune} -o w.json") == 1
        assert "needs each sentence's image" in capsys.readouterr().err
    images = "--images data/test.images"
    assert mmvnmt(f"{tune} {images} -o w.json") == 0
    with mock.patch("torch.nn.Module.load_state_dict", side_effect=AssertionError):
        assert mmvnmt(f"{tune} {images} -o again.json") == 0
    assert Path("w.json").read_text() == Path("again.json").read_text()

    assert mmvnmt(f"rescore apply {lists} {images} --weights w.json --reranked all --no-cache") == 0
    features = [
        next(parse_features(entry.features) for entry in found.entries if entry.text == reference)
        for found, reference in zip(read_nbest(Path("all")), moved, strict=True)
    ]
    options = "--score-reference --generator fairseq"
    for name, scored in (
        ("forward", translate("scorer.pt", options)),
        ("backward", translate("backward.pt", f"{options} -s de -t en")),
    ):
        bits = {
            int(i): sum(map(float, p.split()))
            for i, p in re.findall(r"^P-(\d+)\t(.*)", scored, re.M)
        }
        expected = [bits[i] * math.log(2) for i in range(21)]
        assert [row[name] for row in features] == pytest.approx(expected, abs=2e-3)


def test_tuning_checks_directions_and_keeps_only_the_models_that_it_uses(moved, capsys):
    tune = (
        "rescore tune --nbest moses.gz --source data/test.en --reference data/test.de --data data "
        "--forward forward.pt -o w.json --backward"
    )
    assert mmvnmt(f"{tune} forward.pt") == 1
    assert "must translate de-en, not en-de" in capsys.readouterr().err
    assert mmvnmt(f"{tune} backward.pt --images data/test.images --without forward*") == 0
    Path("forward.pt").unlink()
    assert mmvnmt("rescore apply --nbest moses.gz --source data/test.en --weights w.json") == 0


def test_the_caches_key_follows_the_subwords(moved):
    before = HashedFile.of(Path("forward.pt"), Path("data")).identity
    Path("data/sentencepiece.model").write_bytes(b"other")
    assert HashedFile.of(Path("forward.pt"), Path("data")).identity != before
