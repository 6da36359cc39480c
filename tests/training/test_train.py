"""`mmvnmt train`, through the real command."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.training.copying_pairs import copying_pairs
from fairseq_mmvnmt.training.stages import choose_stages
from tests.helpers import (
    PEOPLE,
    QUICK,
    SMALL_TRANSFORMER,
    TASK,
    THINGS,
    VERBS,
    fairseq,
    hypotheses,
    mmvnmt,
    raw_corpus,
    write,
    write_photos,
)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    for seed, (split, size) in enumerate({"train": 300, "valid": 20}.items()):
        for language, lines in zip(("en", "de"), raw_corpus(size, seed), strict=True):
            write(folder / f"{split}.{language}", lines)
    return f"-s en -t de --train {folder}/train --valid {folder}/valid"


@pytest.fixture(scope="module")
def model(text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    assert mmvnmt(f"train {text} -o {folder} --updates 150 {QUICK}") == 0
    return folder


def test_raw_text_becomes_a_model_that_writes_cased_text(model, tmp_path):
    sources, targets = raw_corpus(20, seed=7)
    assert Translator.load(shutil.copytree(model, tmp_path / "moved")).translate(sources) == targets
    work = model.with_name("model.work")
    assert [path.name for path in work.rglob("*.pt")] == ["checkpoint_best.pt"]
    assert json.loads((work / "result.json").read_text())["updates"] == 150


def test_words_and_attention_show_their_case(model):
    translator, pair = Translator.load(model), (["A man sees Anna."], ["Ein Mann sieht MALT."])
    assert [word for word, _ in translator.image_effect(*pair, None)[0]] == pair[1][0].split()
    assert "<Capital>" in translator.attention(*pair)[0].source


def test_fairseqs_commands_and_the_probes_reader_restore_the_case(model):
    work = model.with_name("model.work")
    options = (
        f"--path {work}/text/checkpoint_best.pt --gen-subset valid --post-process sentencepiece"
    )
    found = hypotheses(fairseq("generate", f"{work}/data {TASK} --cpu {options}"))
    assert [nbest[0][1] for nbest in found.values()] == raw_corpus(20, seed=1)[1]
    assert mmvnmt(f"doctor {work}/data --path {model}") == 0


def test_a_rerun_does_nothing_and_another_job_is_refused(text, model, capsys):
    before = (model / "model.json").stat().st_mtime_ns
    assert mmvnmt(f"train {text} -o {model} --updates 150 {QUICK}") == 0
    assert mmvnmt(f"train {text} -o {model} --updates 151 {QUICK}") == 1
    assert "is from other files or options" in capsys.readouterr().err
    assert (model / "model.json").stat().st_mtime_ns == before


def test_a_changed_input_is_another_job_and_no_input_is_ever_replaced(model, tmp_path, capsys):
    data = shutil.copytree(model.with_name("model.work") / "data", tmp_path / "data")
    line = f"train --data {data} -o {tmp_path}/m --updates 1 {QUICK}"
    assert mmvnmt(line) == 0
    (data / "valid.en-de.de.bin").write_bytes((data / "valid.en-de.en.bin").read_bytes())
    assert mmvnmt(line) == 1
    assert "is from other files" in capsys.readouterr().err
    assert mmvnmt(f"train --data {model}.work/data -o {model} --overwrite") == 1
    assert "which it reads" in capsys.readouterr().err
    assert (model.with_name("model.work") / "data/prepared.json").exists()


def test_a_killed_training_goes_on_to_the_same_weights(text, model, tmp_path):
    line = [
        sys.executable,
        "-m",
        "fairseq_mmvnmt",
        *f"train {text} -o m --updates 150 {QUICK}".split(),
    ]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "m.work/text/checkpoint_last.pt").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "m").exists()
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert "$ fairseq-train m.work/data" in done.stderr
    assert re.search(r"150/150 .*validation loss", done.stderr) and "INFO" not in done.stderr
    assert "Loaded checkpoint" in (tmp_path / "m.work/train.log").read_text()
    assert (tmp_path / "m/model.json").read_text() == (model / "model.json").read_text()


def test_photographs_are_extracted_and_a_second_stage_takes_them(text, small_extractor, tmp_path):
    name, weights = small_extractor
    write_photos(tmp_path / "photos", ["a.png", "b.png"])
    lists = [
        write(tmp_path / s, ["a.png", "b.png", "lost.png", ""] * n)
        for s, n in (("t", 75), ("v", 5))
    ]
    images = f"--images train={lists[0]} --images valid={lists[1]} --root {tmp_path}/photos"
    images += f" --extractor {name} --extractor-weights {weights}"
    assert mmvnmt(f"train {text} {images} -o {tmp_path}/m --updates 30 --latent-dim 3 {QUICK}") == 0
    translator = Translator.load(tmp_path / "m", extractor_weights=weights)
    first, second = translator.embed(["A man."] * 2, sorted(tmp_path.glob("photos/*"))).z_mean
    assert len(first) == 3 and (first != second).any()
    assert translator.engine.models[0].description.architecture == "mmvnmt_tuned"

    again = f"train {text} {images} -o {tmp_path}/m --updates 30 --latent-dim 3 {QUICK}"
    extracted = (tmp_path / "m.work/photographs.h5").stat().st_mtime_ns
    assert mmvnmt(f"{again} --overwrite --no-such-option --seed 2") == 1  # it costs no features
    assert (tmp_path / "m.work/photographs.h5").stat().st_mtime_ns == extracted


def test_mending_a_photograph_keeps_the_features_of_the_others(
    text, small_extractor, tmp_path, capsys, caplog
):
    names = [f"{number}.png" for number in range(5)]
    write_photos(tmp_path, names)
    (tmp_path / "4.png").write_text("damaged")
    line = f"train {text} -o {tmp_path}/m --images train={write(tmp_path / 't', names * 60)}"
    line += " --extractor {} --extractor-weights {} --no-such-option".format(*small_extractor)
    assert mmvnmt(line) == 1
    assert "Pass --images valid=LIST too" in capsys.readouterr().err
    line += f" --images valid={write(tmp_path / 'v', names * 4)}"
    assert mmvnmt(line) == 1
    assert "4.png" in capsys.readouterr().err
    write_photos(tmp_path, ["4.png"])
    assert mmvnmt(line) == 1
    assert "resuming: 4 of 5" in caplog.text


def test_clips_features_are_centred_except_for_a_papers_model():
    def norm(architecture, extractor):
        (stage,) = choose_stages(architecture, None, extractor, ambiguity=False)
        return stage.model_options.get("image_norm")

    assert norm("gated_fusion", "vit_base_patch32_clip_224.openai+projection") == "centered"
    assert norm("mmvnmt_paper", "vit_base_patch32_clip_224.openai+projection") is None
    assert norm("mmvnmt", "resnet50.tv_in1k") is None


def test_an_ambiguity_stage_follows_a_transformer_and_keeps_its_embeddings(tmp_path):
    sources, targets = raw_corpus(120, seed=0)
    for split in ("train", "valid"):
        write(tmp_path / f"{split}.en", sources)
        write(tmp_path / f"{split}.de", targets)
        np.save(tmp_path / f"{split}.npy", np.random.default_rng(0).normal(size=(120, 6)))
    table = """languages = ["en", "de"]
        readings.walks = {source = ["a dog"], target = ["ein hund"]}
        readings.flies = {source = ["a bird"], target = ["ein vogel"]}
        words = {"a pet" = ["ein hund", "ein vogel"]}"""
    line = f"train -s en -t de --train {tmp_path}/train --valid {tmp_path}/valid -o {tmp_path}/m"
    line += f" --features {tmp_path} --ambiguity {write(tmp_path / 'table.toml', [table])}"
    line += f" --arch mmt_transformer {SMALL_TRANSFORMER} --both-directions 2"
    assert mmvnmt(f"{line} --updates 10 --cpu") == 0

    work = tmp_path / "m.work"
    saved = (torch.load(next(work.glob(f"{stage}/*.pt"))) for stage in ("model", "ambiguity"))
    assert [state["cfg"]["task"]["both_directions"] for state in saved] == [2, 0]
    parent, child = (
        Translator.load(path, work / "data").engine.models[0]
        for path in (work / "model/checkpoint_best.pt", tmp_path / "m")
    )
    assert child.description.architecture == "mmvnmt_transformer"
    assert child.backbone.softmax_layer()[0].equal(parent.backbone.softmax_layer()[0])
    assert child.network.image.stand_ins.any() and child.network.image.center.any()
    made = max((work / "ambiguous").glob("train?.en")).read_text().splitlines()
    assert len(made) == 168 and any(line.startswith("A pet") for line in made)
    assert json.loads((work / "data/prepared.json").read_bytes())["invented"] == ["train1"]
    more = f"train --data {work}/data --start-from {tmp_path}/m -o {tmp_path}/more --updates 1"
    assert mmvnmt(f"{more} --cpu --lr-scheduler inverse_sqrt --optimizer sgd") == 0


def test_a_stage_starts_from_a_model_and_takes_its_sizes(model, tmp_path):
    data = model.with_name("model.work") / "data"
    line = f"train --data {data} --start-from {model} --arch vnmt -o {tmp_path}/m"
    assert mmvnmt(f"{line} --updates 1 --lr 1e-9 --cpu") == 0
    before, after = (Translator.load(m).score(*raw_corpus(5, 3)) for m in (model, tmp_path / "m"))
    torch.testing.assert_close(
        [s.log_prob for s in after], [s.log_prob for s in before], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--no-such-option", "unrecognized arguments: --no-such-option"),
        ("--save-dir elsewhere", "sets --save-dir itself"),
        ("--max-epoch 2", "Pass --updates or --minutes"),
        ("--split train2=x", "x.en does not exist"),
        ("--arch lstm", "no architecture named 'lstm'"),
    ],
)
def test_a_faulty_option_gets_one_message(text, tmp_path, capsys, options, message):
    assert mmvnmt(f"train {text} -o {tmp_path}/m {options}") == 1
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) < 3
    assert not (tmp_path / "m").exists()


def test_names_are_invented_for_text_without_spaces_too():
    animals, places = (
        {"dog": "犬", "cat": "猫", "bird": "鳥", "cow": "牛"},
        {"park": "公園", "road": "道", "river": "川", "hill": "丘"},
    )
    pairs = [
        (f"the {a} is at the {p} .", f"{animals[a]}は{places[p]}にいます。")
        for a in animals
        for p in places
    ] * 9
    made = list(copying_pairs(*zip(*pairs, strict=True), seed=1))
    assert len(made) > 10
    for _, source, target in made:
        assert all(word in source for word in re.findall("[a-z0-9]+", target))


def test_invented_names_and_numbers_replace_a_word_and_its_translation():
    sources, targets = raw_corpus(600, seed=0)
    dictionary = PEOPLE | VERBS | THINGS | {"A": "Ein"}
    made = list(copying_pairs(sources, targets, seed=1))
    assert 50 <= len(made) <= 60
    for number, source, target in made:
        assert source != sources[number]
        assert target[:-1].split() == [dictionary.get(word, word) for word in source[:-1].split()]
    assert any(re.search(r"\d", source) for _, source, _ in made)
