"""A user's own feature, from the manual's page, and the Python interface."""

import json
import re
import sys
from pathlib import Path

import pytest

from fairseq_mmvnmt import Rescorer
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.extending import Feature, add_feature
from fairseq_mmvnmt.rescoring.catalogue import FEATURES
from tests.helpers import ROOT, mmvnmt, write

SOURCES = [f"room {n} is on floor {n % 7}" for n in range(100, 140)]
REFERENCES = [f"zimmer {n} liegt im stock {n % 7}" for n in range(100, 140)]
LISTS = [
    [line.replace(" 1", " 2", 1), line][:: 1 if n % 3 else -1] for n, line in enumerate(REFERENCES)
]
INPUTS = "--nbest list --per-sentence 2 --source source"
TUNE = f"rescore tune {INPUTS} --reference reference -o w.json"


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    Path("my_features").mkdir()
    write("my_features/__init__.py", re.findall(r"```python\n([^`]*add_feature[^`]*)```", page))
    write("source", SOURCES), write("reference", REFERENCES)
    write("list", [text for texts in LISTS for text in texts])
    known = set(FEATURES)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("my_features", None)
    for name in FEATURES.keys() - known:
        del FEATURES[name]


def test_the_manuals_feature_is_tuned_stored_and_applied(capsys):
    assert mmvnmt(f"{TUNE} --user-dir my_features --feature lost_numbers") == 0
    assert json.loads(Path("w.json").read_text())["weights"]["lost_numbers"] < 0
    capsys.readouterr()
    assert mmvnmt(f"rescore apply {INPUTS} --weights w.json --user-dir my_features") == 0
    assert capsys.readouterr().out.splitlines() == REFERENCES
    assert Rescorer.load("w.json", user_dir="my_features").choose(SOURCES, LISTS) == REFERENCES

    assert mmvnmt("rescore apply --nbest list --weights w.json") == 1
    assert "lost_numbers needs --source" in capsys.readouterr().err
    del FEATURES["lost_numbers"]
    assert mmvnmt(f"rescore apply {INPUTS} --weights w.json") == 1
    assert "the package that adds it with --user-dir" in capsys.readouterr().err


def test_with_an_identity_a_feature_is_asked_only_about_what_is_new(columns_of):
    asked = []

    class Letters(Feature):
        name, parts = "letters", ["share"]

        def identity(self, context):
            return "first try"

        def score(self, chunk):
            asked.extend(chunk.candidates)
            return [(n := text.count(self.argument), n / len(text)) for text in chunk.candidates]

    add_feature(Letters)
    write("source", SOURCES[:1]), write("list", ["aab", "abbb"])
    assert columns_of(f"{INPUTS} --feature letters=b")[0]["abbb"] == {
        "letters": 3,
        "letters.share": 0.75,
    }
    write("list", ["abbb", "bb"])
    assert columns_of(f"{INPUTS} --feature letters=b")[0]["abbb"]["letters"] == 3
    assert asked == ["aab", "abbb", "bb"]
    assert columns_of(f"{INPUTS} --feature letters=a")[0]["abbb"]["letters"] == 1


@pytest.mark.parametrize(
    ("values", "message"), [([1], "for each of 80 candidates"), ([float("nan")] * 80, "gives NaN")]
)
def test_a_faulty_feature_is_named(values, message, capsys):
    add_feature(type("Faulty", (Feature,), {"name": "faulty", "score": lambda *_: values}))
    assert mmvnmt(f"{TUNE} --feature faulty") == 1
    assert re.search(f"The feature faulty .*{message}", capsys.readouterr().err)


@pytest.mark.parametrize("name", ["forward", "words", "list2", "a.b", ""])
def test_a_name_that_would_clash_is_refused(name):
    with pytest.raises(InputError, match="is taken, or is not made of"):
        add_feature(type("Own", (Feature,), {"name": name}))


def test_python_ranks_two_scored_lists_as_the_command_does(columns_of):
    scored = [
        [(text, -n % 5 - (text not in REFERENCES)) for text in texts]
        for n, texts in enumerate(LISTS)
    ]
    other = [[("zimmer ist im stock", -1.5), (texts[0], -2)] for texts in LISTS]
    for name, lists in (("a", other), ("b", scored)):
        rows = (
            (n, *pair) for n, own in enumerate(lists) for pair in sorted(own, key=lambda p: -p[1])
        )
        write(name, (f"{n}\t{score:.4f}\t{text}" for n, text, score in rows))
    assert mmvnmt("rescore tune --nbest a --nbest b --reference reference -o w.json") == 0
    expected = [list(columns) for columns in columns_of("--nbest a --nbest b --weights w.json")]
    ranked = Rescorer.load("w.json").rank(SOURCES, list(zip(other, scored, strict=True)))
    assert [[one.text for one in found] for found in ranked] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], [["x"], ["y"]]), "1 sources but 2 lists"),
        ((["a"], ["x"]), "Pass the candidates as a list"),
        ((["a"], [[]]), "Sentence 1 has no candidates"),
        ((["a"], [[3]]), "A candidate is a str"),
        ((["a"], [[("x", float("nan"))]]), "a finite score"),
        (([None], [[("x", 1)]]), "must be a str"),
        ((["a"], [[("x", 1)]], "p"), "Pass the images as a list"),
        ((["a"], [["x"]]), "tuned on lists with scores"),
    ],
)
def test_pythons_bad_input_is_an_input_error(arguments, message):
    fields = json.loads((ROOT / "tests/formats/samples/weights-3.json").read_text())
    Path("w.json").write_text(json.dumps(fields | {"features": {}, "weights": {"list1.score": 1}}))
    with pytest.raises(InputError, match=message):
        Rescorer.load("w.json").rank(*arguments)
