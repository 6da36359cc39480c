from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fairseq_mmvnmt.ambiguity.table import read_table
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.running import Runner, sole_run
from fairseq_mmvnmt.experiments.settings import read_settings
from fairseq_mmvnmt.experiments.slots import slots
from fairseq_mmvnmt.experiments.stage import Plan
from fairseq_mmvnmt.experiments.tables import plan_experiment
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.training.ambiguous_pairs import with_ambiguous_pairs
from fairseq_mmvnmt.training.corpus import add_training_pairs
from tests.helpers import write

EXPERIMENT = """
[corpus.toy]
source = "en"
target = "de"
features = "all.npy"
prepare = { tokenized = true, vocab-size = 300 }
splits.train = { text = "train", images = "train.images" }
splits.valid.text = "valid"
splits.test.text = "test"

[text]
german = { language = "de", files = ["more.de"], images = "more.images" }
english = { language = "en", files = ["more.en"] }

[system]
forward.train = {}
backward = { train = {}, reverse = true }
seeing = { train = {}, only-with-image = true }
both.train = {}
both.more-data = [
    { text = "german", translated-by = "backward", tag = "bt :", weight = 0.5 },
    { text = "english", translated-by = "forward", weight = 0.75 },
]
"""
MORE = {  # each line, and its image
    "Eine Katze läuft": "a.jpg",
    "": "a.jpg",
    "Das ist der Test!": "a.jpg",
    "ein prüfsatz": "a.jpg",
    "Ein Hund.": "a.jpg",
    "sehr " * 20: "a.jpg",
    "Läuft sie?": "b.jpg",
    "ein ball .": "unknown.jpg",
}


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train.en", ["a dog .", "a man sits ."]), write("train.de", ["ein hund .", "ein mann ."])
    write("valid.en", ["a check ."]), write("valid.de", ["ein prüfsatz ."])
    write("test.en", ["the test ."]), write("test.de", ["das ist der test ."])
    write("train.images", ["", "b.jpg"]), write("all.txt", ["a.jpg", "b.jpg"])
    write("more.de", MORE), write("more.images", MORE.values())
    write("more.en", ["one .", "two .", "The test", "three .", "four ."])
    np.save("all.npy", np.eye(2, dtype=np.float32))

    def plan(*changes):
        plan = Plan(tmp_path / "work")
        plan_experiment(read_settings([write("e.toml", [EXPERIMENT])], changes), plan, [])
        return plan

    return plan


def prepared_for(plan, system, translated=lambda line: line[::-1]):
    """The system's data and command. By default its translators spell each line backwards."""

    def translate(job, command):
        job.write("output", [*map(translated, read_lines(command[command.index("-i") + 1]))])

    command = plan.stages[plan.work / f"systems/{system}.1/train"].inputs["command"]
    for folder, stage in plan.stages.items():
        if folder.name.startswith("by-"):
            own = [word for word in stage.inputs["command"] if not isinstance(word, tuple)]
            plan.stages[folder] = replace(stage, action=translate, inputs={"command": own})
    plan.stages = {stage.folder: stage for stage in plan.behind([command[2]])}
    with sole_run(plan.work) as lock:
        Runner(plan, lambda: slots(1, 1, 1, []), lock).run()
    return command[2], " ".join(map(str, command))


def pairs(data, split):
    columns = (read_lines(data / f"{split}.{ending}") for ending in ("en", "de", "images"))
    return list(zip(*columns, strict=True))


def test_translated_text_joins_the_corpus_with_its_images_tag_and_weight(planned):
    plan = planned()
    data, command = prepared_for(plan, "both")
    assert pairs(data, "train1") == [
        ("bt : . tfuäl eztak enie", "eine katze läuft .", "a.jpg"),
        ("bt : ? eis tfuäl", "läuft sie ?", "b.jpg"),
        ("bt : . llab nie", "ein ball .", ""),
    ]
    assert "--upsample-primary 2" in command
    copies = Counter(pairs(data, "train2"))
    assert copies.keys() == {
        (f"{w} .", f". {w[::-1]}", "") for w in ("one", "two", "three", "four")
    }
    assert copies.total() == 0.75 * 2 * 4
    assert "train1" not in (plan.work / "corpora/toy/prepare/data/prepared.json").read_text()


TABLE = """
languages = ["en", "de"]
only_at_start = true
readings.barks = { source = ["a dog"], target = ["ein hund"] }
readings.talks = { source = ["a man"], target = ["ein mann"] }
words = { someone = ["er", "der"] }
"""


def test_ambiguous_pairs_come_from_tagged_pairs_too_but_not_from_invented_ones(planned, tmp_path):
    """Only the added pairs have a photograph of a dog."""
    write("more.de", ["Ein Hund rennt.", "Ein Hund bellt.", "Zwei Katzen."])
    write("more.images", ["a.jpg"] * 3), write("table.toml", [TABLE])
    english = {"ein hund rennt .": "a dog runs .", "ein hund bellt .": "a dog barks ."}
    plan = planned("system.both.train.ambiguity=table.toml", "system.both.start-from=forward")
    data, command = prepared_for(plan, "both", lambda line: english.get(line, "two cats ."))
    assert f"--ambiguity {tmp_path}/table.toml" in command and "--start-from" in command
    add_training_pairs(data, "en", "de", [("a dog xq .", "ein hund xq .", "a.jpg")], invented=True)

    with_ambiguous_pairs(data, read_table(tmp_path / "table.toml"), 100, 1, tmp_path / "new")
    made = pairs(tmp_path / "new", "train4")
    assert len(made) == round(1.4 * (100 * 2 + 3 + 6))
    assert ("someone runs .", "er rennt .", "a.jpg") in made
    assert not {"bt", ":", "xq", "one"} & {word for pair in made for word in pair[0].split()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("system.both.train.ambiguity=absent.toml", "absent.toml does not exist"),
        ("system.backward.train.ambiguity=table.toml", "is for en-de, not de-en"),
        ("system.seeing.train.ambiguity=table.toml", "no only-with-image"),
        ("table.results.contrastive=['roles']", "no contrastive set named 'roles'"),
    ],
)
def test_a_faulty_table_or_set_is_refused_before_training(planned, change, message):
    write("table.toml", [TABLE])
    with pytest.raises(InputError, match=message):
        planned(change)


def test_a_stage_can_train_on_only_the_pairs_with_an_image(planned):
    data, command = prepared_for(planned(), "seeing")
    assert pairs(data, "with_image") == [("a man sits .", "ein mann .", "b.jpg")]
    assert "--train-subset with_image" in command


def test_added_pairs_with_an_image_join_those_at_their_weight(planned):
    entry = "{text='german',translated-by='backward',weight=0.5}"
    data, command = prepared_for(planned(f"system.seeing.more-data=[{entry}]"), "seeing")
    assert [pair[1:] for pair in pairs(data, "with_image")] == [
        *[("ein mann .", "b.jpg")] * 2,
        ("eine katze läuft .", "a.jpg"),
        ("läuft sie ?", "b.jpg"),
    ]
    assert "--upsample-primary" not in command


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("translated-by='forward'", "german is in de, but forward translates en-de"),
        ("translated-by='backward',weight=0", "a weight must be from 0.01 to 100"),
        ("tag='x'", "needs text and translated-by"),
    ],
)
def test_more_data_that_cannot_be_made_is_refused(planned, entry, message):
    with pytest.raises(InputError, match=message):
        planned(f"system.both.more-data=[{{text='german',{entry}}}]")


def test_invented_names_are_added_to_the_corpus_that_systems_train_on(planned):
    people = [f"{word} sits near {n} dogs ." for n in range(2, 12) for word in ("anna", "bob")] * 9
    write("train.en", people), write("train.images", [""] * (len(people) - 1) + ["b.jpg"])
    write("train.de", [line.replace("sits near", "sitzt bei") for line in people])
    plan = planned("corpus.toy.invented-names=true", "corpus.toy.prepare.accept-corpus=true")
    data, _ = prepared_for(plan, "forward")
    made = pairs(data, "train1")
    assert made
    assert not {source for source, *_ in made} & set(people)
