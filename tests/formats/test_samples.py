"""Files that released versions wrote, and the results that those versions gave for them.

`samples` is never made again. A new format version adds a file to it.
"""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from fairseq_mmvnmt.ambiguity import table
from fairseq_mmvnmt.ambiguity.pairs import ambiguate
from fairseq_mmvnmt.data import folder
from fairseq_mmvnmt.data.folder_codecs import folder_codecs
from fairseq_mmvnmt.data.stored_text import stored_sentences
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images import store
from fairseq_mmvnmt.portable import exported
from fairseq_mmvnmt.portable.migrations import VERSION as FORMAT_VERSION
from fairseq_mmvnmt.rescoring import mapping, weights
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import TASK, TRAINING, fairseq, hypotheses, mmvnmt

SAMPLES = Path(__file__).with_name("samples")
SCORES = json.loads((SAMPLES / "scores.json").read_text())
RESUME = (
    f"data {TASK} {TRAINING} --criterion elbo --share-all-embeddings --max-update 31 "
    "--encoder-embed-dim 4 --decoder-embed-dim 4 --encoder-hidden-size 4 --decoder-hidden-size 4 "
    "--latent-dim 2 --latent-hidden-size 3 --image-embed-dim 3 --restore-file mmvnmt-1.pt --arch"
)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


def test_every_current_version_has_a_sample():
    assert (
        torch.load(f"mmvnmt-{FORMAT_VERSION}.pt")["cfg"]["model"]["format_version"]
        == FORMAT_VERSION
    )
    assert Path(f"model-{exported.VERSION}").exists()
    assert Path(f"ambiguity-{table.VERSION}.toml").exists()
    assert Path(f"mapping-{mapping.VERSION}.npz").exists()
    assert Path(f"weights-{weights.VERSION}.json").exists()
    assert (
        json.loads(Path(f"data-{folder.VERSION}/prepared.json").read_text())["version"]
        == folder.VERSION
    )
    with h5py.File(f"images-{store.VERSION}.h5") as file:
        assert file.attrs["version"] == store.VERSION


def test_a_store_of_version_1_has_no_patches_and_one_of_version_2_gives_its_own():
    assert store.ImageStore(Path("data/images.h5")).patches is None
    newer = store.ImageStore(Path("images-2.h5"))
    written = np.arange(24).reshape(2, 4, 3)
    np.testing.assert_array_equal(newer.patches.read(np.arange(2)), written)
    np.testing.assert_array_equal(newer.read(np.arange(2)), written.mean(1))


@pytest.mark.parametrize("name", SCORES)
def test_a_checkpoint_and_its_folder_give_the_scores_that_they_gave(name):
    direction = "-s de -t en" if "backward" in name else ""
    output = fairseq("generate", f"data {TASK} --cpu --path {name} --score-reference {direction}")
    scores = [nbest[0][0] for nbest in hypotheses(output).values()]
    assert scores == pytest.approx(SCORES[name], abs=1e-4)


@pytest.mark.parametrize(
    "model", ["--data data --path mmvnmt-2.pt", "--path model-1", "--path new"]
)
def test_a_checkpoint_translates_as_it_did_bare_and_exported(model):
    assert mmvnmt("export --data data --path mmvnmt-2.pt -o new") == 0
    inputs = "-i data/valid.en --images data/valid.images --image-features data/images.h5"
    assert mmvnmt(f"translate {model} {inputs} --nbest 3 -o now") == 0
    now, then = (
        [line.split("\t") for line in read_lines(Path(p))] for p in ("now", "mmvnmt-2.nbest")
    )
    assert [row[::2] for row in now] == [row[::2] for row in then]
    assert [float(row[1]) for row in now] == pytest.approx(
        [float(row[1]) for row in then], abs=2e-4
    )


def test_an_old_checkpoint_is_averaged_and_warm_starts_with_its_scores():
    assert mmvnmt("average mmvnmt-1.pt mmvnmt-1.pt -o mean.pt") == 0
    start = RESUME.replace("--restore-file", "--lr 1e-12 --warm-start").replace("31", "1")
    fairseq("train", f"{start} mmvnmt")
    for path in ("mean.pt", "checkpoints/checkpoint_last.pt"):
        output = fairseq("generate", f"data {TASK} --cpu --path {path} --score-reference")
        scores = [nbest[0][0] for nbest in hypotheses(output).values()]
        assert scores == pytest.approx(SCORES["mmvnmt-1.pt"], abs=1e-4)


def test_a_folder_with_case_marks_gives_its_text_back():
    _, codec = folder_codecs(Path("data-2"), "en", "de")
    stored, lines = (
        stored_sentences(Path("data-2"), "train", codec, "en"),
        list(read_lines(Path("data-2/train.de"))),
    )
    assert codec.decode(stored, as_stored=True) == lines
    assert codec.encode(lines) == stored


def test_training_resumes_from_version_1_but_not_as_another_model():
    fairseq("train", f"{RESUME} mmvnmt")
    assert (
        torch.load("checkpoints/checkpoint_last.pt")["optimizer_history"][-1]["num_updates"] == 31
    )
    with pytest.raises(InputError, match="--readout tanh, and this model lexical"):
        fairseq("train", f"{RESUME} mmvnmt_tuned")


def test_weights_and_a_mapping_rank_as_they_did():
    inputs = "--nbest valid.nbest --source data/valid.en --images data/valid.images"
    assert mmvnmt(f"rescore apply {inputs} --weights weights-1.json --reranked now") == 0
    now, then = (
        [e for s in read_nbest(Path(p)) for e in s.entries] for p in ("now", "valid.reranked")
    )
    assert [entry.text for entry in now] == [entry.text for entry in then]
    for ours, theirs in zip(now, then, strict=True):
        assert parse_features(ours.features) == pytest.approx(
            parse_features(theirs.features), abs=1e-2
        )


def test_weights_that_know_their_lists_choose_as_they_did(capsys):
    apply = "rescore apply --weights weights-2.json --nbest {} --nbest {}"
    assert mmvnmt(apply.format("valid.nbest", "data/valid.de")) == 0
    assert capsys.readouterr().out == Path("data/valid.de").read_text(encoding="utf-8")
    assert mmvnmt(apply.format("data/valid.de", "valid.nbest")) == 1
    assert "list 1 of the tuning was a moses list" in capsys.readouterr().err


def test_weights_that_list_their_features_choose_as_they_did(capsys):
    inputs = "--nbest mmvnmt-2.nbest --source data/valid.en --images data/valid.images"
    assert mmvnmt(f"rescore apply {inputs} --weights weights-3.json") == 0
    assert capsys.readouterr().out == Path("weights-3.chosen").read_text(encoding="utf-8")


def test_an_ambiguity_table_makes_the_pairs_that_it_made():
    sources = ["A man rests.", "A woman sings.", "A woman waits."]
    targets = ["Un homme dort.", "Une femme chante.", "Une femme enceinte attend."]
    made = ambiguate(table.read_table(Path("ambiguity-1.toml")), sources, targets, [*"mww"], 200)
    assert {pair[:2] for pair in made} - {*zip(sources, targets, strict=True)} == {
        ("The actor rests.", "L'acteur dort."),
        ("The actor rests.", "L'actrice dort."),
        ("The actor sings.", "L'acteur chante."),
        ("The actor sings.", "L'actrice chante."),
        ("A female actor sings.", "Une actrice chante."),
    }


def newer_table(path):
    path.write_text(path.read_text().replace("version = 1", "version = 99"))


def newer_json(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))


def newer_store(path):
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99


def newer_mapping(path):
    np.savez(path, header=json.dumps({"version": 99}))


def newer_checkpoint(path):
    state = torch.load(path)
    state["cfg"]["model"]["format_version"] = 99
    torch.save(state, path)


@pytest.mark.parametrize(
    ("name", "change", "line"),
    [
        ("data/prepared.json", newer_json, "translate --data data --path mmvnmt-1.pt a"),
        ("mmvnmt-1.pt", newer_checkpoint, "translate --data data --path mmvnmt-1.pt a"),
        ("mmvnmt-1.pt", newer_checkpoint, "average mmvnmt-1.pt -o mean.pt"),
        ("model-1/model.json", newer_json, "translate --path model-1 a"),
        (
            "ambiguity-1.toml",
            newer_table,
            "ambiguate ambiguity-1.toml --train data/train --images list --root . -o new",
        ),
        ("data/images.h5", newer_store, "features info data/images.h5"),
        (
            "weights-1.json",
            newer_json,
            "rescore apply --nbest valid.nbest --weights weights-1.json",
        ),
        (
            "mapping-1.npz",
            newer_mapping,
            "rescore apply --nbest valid.nbest --mapping mapping-1.npz",
        ),
    ],
)
def test_a_newer_version_is_refused(name, change, line, capsys):
    change(Path(name))
    assert mmvnmt(line) == 1
    assert "has format version 99" in capsys.readouterr().err


def test_a_pickle_in_a_mapping_is_not_run(capsys):
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.savez("mapping-1.npz", header=np.array(Touch()))
    assert mmvnmt("rescore apply --nbest valid.nbest --mapping mapping-1.npz") == 1
    assert "is not a mapping" in capsys.readouterr().err
    assert not Path("ran").exists()
