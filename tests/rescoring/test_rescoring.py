import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fairseq_mmvnmt.rescoring.mapping import least_squares
from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder
from fairseq_mmvnmt.text.lines import read_lines, write_lines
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
    weight, bias = least_squares(zip(x.split(32), y.split(32), strict=True))
    expected = np.linalg.lstsq(np.c_[x, np.ones(90)], y.numpy(), rcond=None)[0]
    np.testing.assert_allclose(np.c_[weight, bias], expected.T, atol=1e-4)


@pytest.mark.parametrize("options", [FORWARD, f"{STOCK} lstm", TRANSFORMER])
def test_a_sentences_vector_does_not_depend_on_its_batch(data, trained, options):
    encoder = SentenceEncoder(trained(options, 5), data)
    tokens = encoder.tokens(["a dog", "", "a red cat sits on grass", "Ω"])
    alone = torch.cat([encoder.vectors([sentence]) for sentence in tokens])
    assert_close(encoder.vectors(tokens), alone, atol=1e-5, rtol=1e-4)
    assert len(alone.unique(dim=0)) == 4
    first = next(read_lines(data / "train.en"))
    assert torch.equal(encoder.tokens([first])[0], encoder.training_sentences()[0])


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
    output = translate("backward.pt", "-s de -t en --nbest 2")  # English, so never the answer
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
        (f"{APPLY} --source data/valid.en", "has 27 lines but moses.gz has 21 sentences"),
        (f"{APPLY} --mapping forward.pt", "is not a mapping"),
        (f"{APPLY} -o data/test.en", "exists"),
        (f"{APPLY} --nbest nothing -o new", "nothing: No such file"),
        ("rescore apply --nbest moses.gz --nbest moses.gz", "needs --mapping"),
        (
            "rescore map --data data --forward forward.pt --backward forward.pt -o new",
            "must read de",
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
