"""Stock fairseq checkpoints in `Translator` and its commands, held to fairseq's own commands."""

import math
import os
import re
import sys

import numpy as np
import pytest
import torch
from fairseq import checkpoint_utils
from fairseq_cli import preprocess

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import (
    LSTM,
    SMALL,
    TRAINING,
    TRANSFORMER,
    fairseq,
    hypotheses,
    mmvnmt,
    write,
)

SHORT = f"{TRANSFORMER} --max-source-positions 40 --max-target-positions 48 --decoder-learned-pos"


@pytest.fixture(scope="module")
def stock(data, tmp_path_factory):
    """Trained with fairseq's own task, as by someone who never had this plugin."""
    paths = {}
    for name, options in {"lstm": f"{LSTM} {SMALL}", "transformer": SHORT}.items():
        folder = tmp_path_factory.mktemp(name)
        run = "--max-update 80 --disable-validation --save-interval 99 --num-workers 0"
        fairseq("train", f"{data} {TRAINING} {options} {run} --save-dir {folder}")
        paths[name] = folder / "checkpoint_last.pt"
    return paths | {"both": "{lstm}:{transformer}".format_map(paths)}


def generated(data, path, options):
    """By default fairseq would drop the last 5 of the 21 sentences."""
    whole = "--required-batch-size-multiple 1 --post-process sentencepiece --num-workers 0"
    found = hypotheses(fairseq("generate", f"{data} --cpu --path {path} {whole} {options}"))
    assert list(found) == list(range(21))
    return found


@pytest.mark.parametrize("name", ["lstm", "transformer", "both"])
def test_nbest_lists_and_scores_equal_fairseq_generates(data, stock, capsys, name):
    search = "--beam 3 --nbest 3 --lenpen 0.5"
    expected = generated(data, stock[name], f"{search} --max-len-a 3 --max-len-b 50")
    given = f"--path {stock[name]} --data {data} -i {data}/test.en --tokenized"
    assert mmvnmt(f"translate {given} {search}") == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [(int(number), text.strip()) for number, _, text in rows] == [
        (number, text) for number, nbest in expected.items() for _, text in nbest
    ]
    in_nats = [score * math.log(2) for nbest in expected.values() for score, _ in nbest]
    assert [float(score) for _, score, _ in rows] == pytest.approx(in_nats, abs=2e-4)

    expected = generated(data, stock[name], "--score-reference")
    assert mmvnmt(f"score {given} --target {data}/test.de") == 0
    totals, tokens = np.loadtxt(capsys.readouterr().out.splitlines()).T
    in_bits = totals / tokens / math.log(2)
    assert in_bits == pytest.approx([nbest[0][0] for nbest in expected.values()], abs=2e-4)


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_an_embedding_is_the_mean_state_of_the_sentence_alone(data, stock, tmp_path, name):
    given = f"--path {stock[name]} --data {data} -i {data}/test.en"
    assert mmvnmt(f"embed {given} -o {tmp_path}/vectors.npz") == 0
    found = np.load(tmp_path / "vectors.npz")
    (model,), _, task = checkpoint_utils.load_model_ensemble_and_task([str(stock[name])])
    task.load_dataset("test")
    for vector, tokens in zip(found["source"], task.dataset("test").src, strict=False):
        output = model.eval().encoder(tokens[None], torch.tensor([len(tokens)]))
        states = output["encoder_out"][0] if name == "transformer" else output[0]
        np.testing.assert_allclose(vector, states[:, 0].mean(0).detach(), atol=1e-5)
    assert found["z_mean"].shape == found["z_log_variance"].shape == (21, 0)


def test_a_folder_of_fairseq_preprocess_serves(corpus, tmp_path, monkeypatch):
    splits = " ".join(f"--{split}pref {corpus}/{split}" for split in ("train", "valid", "test"))
    monkeypatch.setattr(
        sys, "argv", f"preprocess -s de -t en {splits} --destdir {tmp_path}".split()
    )
    preprocess.cli_main()
    run = f"--max-update 10 --disable-validation --num-workers 0 --save-dir {tmp_path}"
    fairseq("train", f"{tmp_path} {TRAINING} {LSTM} {SMALL} {run}")
    path, sources = tmp_path / "checkpoint_last.pt", list(read_lines(corpus / "test.de"))
    whole = "--required-batch-size-multiple 1 --num-workers 0 --max-len-a 3 --max-len-b 50"
    expected = hypotheses(fairseq("generate", f"{tmp_path} --cpu --path {path} --beam 12 {whole}"))
    found = Translator.load(path, tmp_path).translate(sources)
    assert found == [nbest[0][1] for nbest in expected.values()]


def test_typed_text_and_a_pipe_are_read_as_for_any_model(data, stock, monkeypatch, capsys):
    before = torch.get_rng_state()
    translator = Translator.load(stock["lstm"], data)
    assert torch.equal(before, torch.get_rng_state())
    first, second = translator.translate(["a dog runs .", "a cat ."])
    assert translator.translate(["A dog runs. A cat.", ""]) == [f"{first} {second}", ""]
    assert translator.embed([]).source.shape == (0, 24)

    reading, writing = os.pipe()
    os.write(writing, b"A dog runs.\r\n\nA cat.")
    os.close(writing)
    with open(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert mmvnmt(f"translate --path {stock['lstm']} --data {data}") == 0
    assert capsys.readouterr().out == f"{first}\n\n{second}\n"


def test_a_sentence_past_the_models_positions_is_named(data, stock, tmp_path, capsys):
    short, long = (write(tmp_path / f"{n}", ["a dog", "a " * n]) for n in (1, 60))
    given = f"--path {stock['both']} --data {data}"
    assert mmvnmt(f"translate {given} -i {long}") == 1
    assert f"{long}:2: this sentence has 61 tokens, and the limit is 40" in capsys.readouterr().err
    assert mmvnmt(f"score {given} -i {short} --target {long}") == 1
    assert re.search(f"{long}:2: this sentence has .* the limit is 48", capsys.readouterr().err)


@pytest.mark.parametrize(
    "command",
    [
        "translate dog --image dog.jpg",
        "translate dog --samples 2",
        "translate dog --source-mask first:1",
        "score -i {data}/test.en --target {data}/test.de --samples 2",
        "probe",
        "export -o {folder}/model",
    ],
)
def test_what_needs_this_plugins_models_is_refused(data, stock, tmp_path, capsys, command):
    command = command.format(data=data, folder=tmp_path)
    assert mmvnmt(f"{command} --path {stock['lstm']} --data {data}") == 1
    printed = capsys.readouterr()
    assert f"{stock['lstm']} is a stock fairseq model" in printed.err
    assert not printed.out and not list(tmp_path.iterdir())


def test_so_it_is_in_python(data, stock, trained):
    translator = Translator.load(stock["lstm"], data)
    for call in (
        lambda: translator.translate("a dog", np.ones(6)),
        lambda: translator.translate("a dog", z=np.ones(2)),
        lambda: translator.attention(["a dog"], ["ein hund"]),
        lambda: Translator.load(stock["lstm"], data, source_mask="first:1").translate("a dog"),
        lambda: Translator.load([trained("--arch cgru", 5), stock["lstm"]], data),
    ):
        with pytest.raises(InputError, match="is a stock fairseq model"):
            call()


def test_a_faulty_checkpoint_is_refused(data, stock, tmp_path):
    def changed(weights=(), **options):
        state = torch.load(stock["transformer"])
        vars(state["cfg"]["model"]).update(options)
        for name, change in dict(weights).items():
            state["model"][name] = change(state["model"][name])
        torch.save(state, tmp_path / "changed.pt")
        return Translator.load(tmp_path / "changed.pt", data)

    with pytest.raises(InputError, match="adaptive_softmax_cutoff must be made of numbers"):
        changed(adaptive_softmax_cutoff=f"open('{tmp_path}/ran', 'w')")
    assert not (tmp_path / "ran").exists()
    embeddings = "encoder.embed_tokens.weight"
    with pytest.raises(InputError, match="does not fit the dictionaries"):
        changed({embeddings: lambda weight: weight[1:]})
    with pytest.raises(InputError, match="its weights hold NaN"):
        changed({embeddings: lambda weight: weight * math.nan})
    overflowing = changed({embeddings: lambda weight: weight.sign() * 3e38})
    with pytest.raises(InputError, match="scores are NaN"):
        overflowing.translate("a dog")
    with pytest.raises(InputError, match="scores are NaN"):
        overflowing.score(["a dog"], ["ein hund"])


def test_a_language_model_is_refused(data, tmp_path):
    for ending in ("bin", "idx"):
        (tmp_path / f"train.{ending}").symlink_to(data / f"train.en-de.de.{ending}")
    (tmp_path / "dict.txt").symlink_to(data / "dict.de.txt")
    model = "--arch lstm_lm --decoder-embed-dim 8 --decoder-hidden-size 8 --decoder-out-embed-dim 8"
    run = f"--max-update 1 --disable-validation --tokens-per-sample 32 --save-dir {tmp_path}"
    fairseq("train", f"{tmp_path} --task language_modeling {model} {TRAINING} {run}")
    with pytest.raises(InputError, match="is not a translation model"):
        Translator.load(tmp_path / "checkpoint_last.pt", data)
