"""`mmvnmt run` itself, with the real commands under it."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
import sacrebleu

from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import mmvnmt, write

CORPUS = """
[corpus.toy]
source = "en"
target = "de"
features = "${folder}"
prepare = { tokenized = true, vocab-size = 300 }
splits.train.text = "${folder}/train"
splits.valid.text = "${folder}/valid"
splits.test.text = "${folder}/test"
"""
TRAINED = """
[system.plain.train]
arch = "cgru"
updates = 60
batch-size = 16
lr = 2e-2
encoder-embed-dim = 16
decoder-embed-dim = 16
encoder-hidden-size = 16
decoder-hidden-size = 16

[system.seeing]
start-from = "plain"
train = { arch = "mmvnmt", updates = 4, keep = "last", latent-dim = 4 }

[overrides]
translate.beam = 2

[table.first]
systems = ["plain"]
probe = false

[table.both]
"""


def arguments(text, corpus, work):
    file = write(work.with_suffix(".toml"), [CORPUS, text])
    return f"run {file} --set folder={corpus} -o {work} --cpu -j 1"


def table(work, name):
    return json.loads((work / f"tables/{name}.json").read_bytes())


def started(capsys):
    return set(re.findall(r"\] (\S+): started", capsys.readouterr().err))


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    work = tmp_path_factory.mktemp("experiment") / "work"
    assert mmvnmt(arguments(TRAINED, corpus, work)) == 0
    return work


def test_the_table_has_each_systems_score_verdict_and_time(finished, corpus):
    found = table(finished, "both")
    test, systems = found["splits"]["test"], found["systems"]
    for name, (output,) in test["outputs"].items():
        lines = [list(read_lines(path)) for path in (finished / output, corpus / "test.de")]
        expected = sacrebleu.corpus_chrf(lines[0], lines[1:]).score
        assert test["all"]["scores"][name]["chrF"]["mean"] == pytest.approx(expected)
    assert test["with_image"]["sentences"] == 17
    probe = json.loads((finished / "systems/seeing.1/probe-valid/probe.json").read_bytes())
    assert [systems[name]["verdicts"] for name in systems] == [["not taken"], [probe["verdict"]]]
    results = finished.glob("systems/*/train/model.work/result.json")
    both = sum(json.loads(path.read_bytes())["seconds"] for path in results)
    assert systems["seeing"]["training_seconds"] == [pytest.approx(both)]
    assert "<svg" in (finished / test["report"]).read_text("utf-8")


def test_a_contrastive_set_gives_each_model_two_columns(finished, corpus, tmp_path, capsys):
    names = [*filter(None, read_lines(finished / "corpora/toy/prepare/data/valid.images"))][:3]
    write(tmp_path / "img.order", names), write(tmp_path / "src.en", ["dog"] * 3)
    write(tmp_path / "correct.de", ["hund", "hund", "mann mann rot"])
    write(tmp_path / "incorrect.de", ["mann mann rot", "mann mann rot", "hund"])
    text = f"""{TRAINED}
        [contrastive]
        pets = "{tmp_path}"
        [table.sets]
        systems = ["seeing"]
        contrastive = ["pets"]
    """
    assert mmvnmt(f"{arguments(text, corpus, finished)} --table sets") == 0
    header, row = (re.split("   +", line) for line in capsys.readouterr().out.splitlines()[3:5])
    store = finished / "corpora/toy/prepare/data/images.h5"
    given = f"--path {finished}/systems/seeing.1/train/model --image-features {store}"
    assert mmvnmt(f"probe {given} --contrastive {tmp_path} --beam 2 --json") == 0
    probe = json.loads(capsys.readouterr().out)
    for measure in ("accuracy", "follows"):
        assert row[header.index(f"pets {measure}")] == f"{probe[measure]['value']:.1%}"
    assert probe["accuracy"]["value"] in (1 / 3, 2 / 3) and "image" in header


def test_a_killed_run_goes_on_to_the_same_table(finished, corpus, tmp_path):
    line = f"{arguments(TRAINED, corpus, work := tmp_path / 'work')} --table first"
    training = work / "systems/plain.1/train"
    with subprocess.Popen(
        [sys.executable, "-m", "fairseq_mmvnmt", *line.split()], start_new_session=True
    ) as process:
        while process.poll() is None and not any(training.glob("*/*/checkpoint_last.pt")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (training / "model").exists()
    assert mmvnmt(line) == 0
    assert table(work, "first")["splits"] == table(finished, "first")["splits"]
    weights = "systems/plain.1/train/model/weights-1.safetensors"
    assert (work / weights).read_bytes() == (finished / weights).read_bytes()


def test_a_changed_option_retrains_only_its_system_and_what_depends_on_it(finished, corpus, capsys):
    line = arguments(TRAINED, corpus, finished)
    assert (mmvnmt(line), started(capsys)) == (0, set())
    assert mmvnmt(f"{line} --set system.plain.train.lr=0.1 --dry-run") == 0
    assert re.findall(r"systems/(\S+)/train: (.*)", capsys.readouterr().out) == [
        ("plain.1", "changed"),
        ("seeing.1", "may be changed by systems/plain.1/train"),
    ]
    assert mmvnmt(f"{line} --set system.seeing.train.lr=0.1 --set table.both.probe=false") == 0
    assert started(capsys) - {"tables/both/test"} == {
        "systems/seeing.1/train",
        "systems/seeing.1/translate-test",
    }


def test_another_toolkits_lists_are_rescored_and_cross_validated(corpus, tmp_path, capsys):
    for split in ("valid", "test"):
        entries = [
            f"{number} ||| {text} ||| good= {good} ||| {-good}"
            for number, line in enumerate(read_lines(corpus / f"{split}.de"))
            for good, text in enumerate([f"{line} rot rot", line])
        ]
        write(tmp_path / f"{split}.nbest", entries)
    text = """
        system.other.lists = {valid = "valid.nbest", test = "test.nbest"}
        system.chosen.rescore = ["other"]
        table.t.splits = ["valid", "te*"]
    """
    file = write(tmp_path / "e.toml", [text, CORPUS.replace('features = "${folder}"', "")])
    assert mmvnmt(f"run {file} --set folder={corpus} -o {tmp_path}/work --cpu") == 0
    valid, test = table(tmp_path / "work", "t")["splits"].values()
    assert valid["cross_validated_bleu"] == {"chosen": [100]}
    assert test["all"]["scores"]["chosen"]["TER"]["mean"] == 0
    assert test["all"]["pairs"][0]["differences"]["BLEU"]["p"] < 0.01
    assert capsys.readouterr().out == (tmp_path / "work/tables/t.txt").read_text("utf-8") + "\n"


def test_a_fault_in_the_corpus_names_the_users_file(corpus, tmp_path, capsys):
    write(tmp_path / "short.en", ["a dog"]), write(tmp_path / "short.de", ["ein hund", "katze"])
    line = arguments(TRAINED, corpus, tmp_path / "work")
    changes = f"--set corpus.toy.splits.valid.text={tmp_path}/short --table first"
    assert mmvnmt(f"{line} {changes}") == 1
    assert f"prepare failed: {tmp_path}/short.en has 1 lines but" in capsys.readouterr().err
