"""A language model, and an exported folder that searches and rescores in one call."""

import json
import math
import shutil
from pathlib import Path

import pytest

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import QUICK, mmvnmt, raw_corpus, write, write_photos


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    for split, size in (("train", 300), ("valid", 20)):
        write(folder / f"{split}.de", [*raw_corpus(size, size)[1], ""])
    text = f"-t de --train {folder}/train --valid {folder}/valid"
    assert mmvnmt(f"train --language-model {text} --updates 60 {QUICK} -o {folder}/model") == 0
    return folder / "model"


def test_a_language_model_learns_from_target_text_alone(language_model, columns_of, capsys):
    sentence, jumbled = "Ein Hund malt Holz.", "Ein Holz Hund malt."
    write("list", [jumbled, sentence])
    (found,) = columns_of(f"--nbest list --per-sentence 2 --language-model {language_model}")
    # The corpus draws each of three words from five.
    assert found[sentence]["language_model"] == pytest.approx(-3 * math.log(5), abs=1.5)
    assert found[jumbled]["language_model"] < found[sentence]["language_model"] - 5
    for line, message in (
        (f"translate --path {language_model} Hund", "cannot translate"),
        (
            f"rescore apply --nbest list --source list --forward {language_model}",
            "a translation model",
        ),
        ("train --language-model -s en -t de --train a --valid b -o new", "takes -t, and no -s"),
    ):
        assert mmvnmt(line) == 1
        assert message in capsys.readouterr().err


@pytest.fixture(scope="module")
def tuned(data, trained, pretrained, tmp_path_factory):
    """Weights for every kind of file, set so that each counts, and what `apply` chooses by them."""
    folder = tmp_path_factory.mktemp("tuned")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        shutil.copytree(pretrained / "siglip", "siglip"), shutil.copy(data / "test.en", "source")
        shutil.copy(trained("--arch cgru -s de -t en"), "backward.pt")
        (
            write_photos(Path("photos"), ["a.png", "b.png"]),
            write("images", ["a.png", "b.png", ""] * 7),
        )
        models = f"--data {data} --forward model --backward backward.pt"
        inputs = "--nbest list --source source --images images --root photos"
        for line in (
            f"export --data {data} --path {trained('--arch cgru')} -o model",
            "translate --path model -i source --nbest 4 -o list",
            f"rescore map {models} -o map.npz",
            f"rescore tune {inputs} {models} --mapping map.npz --image-text-model siglip "
            f"--reference {data}/test.de -o w.json",
        ):
            assert mmvnmt(line) == 0
        weights = {"list1.score": 1, "forward": 0.1, "backward": 0.3, "cosine": 2, "image": 30}
        fields = json.loads(Path("w.json").read_text()) | {"weights": weights}
        Path("w.json").write_text(json.dumps(fields))
        assert mmvnmt(f"rescore apply {inputs} --weights w.json -o chosen") == 0
        assert mmvnmt("export --path model --weights w.json -o system") == 0
    return folder


@pytest.fixture
def expected(tuned, tmp_path, monkeypatch):
    """The exported folder is somewhere else, without the models that it was made from."""
    monkeypatch.chdir(tmp_path)
    for name in ("system", "photos"):
        shutil.copytree(tuned / name, name)
    for name in ("source", "images", "list"):
        shutil.copy(tuned / name, name)
    return list(read_lines(tuned / "chosen"))


def printed(line, capsys):
    capsys.readouterr()
    assert mmvnmt(line) == 0
    return capsys.readouterr().out.splitlines()


def test_translate_chooses_as_search_and_apply_do(expected, capsys, caplog):
    translate = "translate --path system -i source"
    assert printed(f"{translate} --images images --root photos", capsys) == expected
    assert "not read" not in caplog.text
    assert printed(translate, capsys) != expected
    assert printed(f"{translate} --no-rescore --nbest 4", capsys) == list(read_lines(Path("list")))
    each = printed(f"{translate} --root photos --image a.png --image b.png", capsys)
    assert [line.split("\t")[2] for line in each[::6]] == expected[::3]
    assert [line.split("\t")[2] for line in each[3::6]] == expected[1::3]
    assert {path.name for path in Path("system/scorers").iterdir()} == {"backward", "image"}


def test_python_does_the_same_from_a_folder_of_links(expected):
    """As the hub's cache has it."""
    for number, path in enumerate([p for p in Path("system").rglob("*") if p.is_file()]):
        path.symlink_to(path.replace(f"blob{number}").resolve())
    sources = list(read_lines(Path("source")))
    photos = [f"photos/{name}" if name else None for name in read_lines(Path("images"))]
    translator = Translator.load("system")
    assert translator.translate(sources, photos) == expected
    assert translator.translate("", photos[0]) == ""
    (found,) = translator.nbest(sources[:1], photos[:1], 3)
    assert [one.score for one in found] == sorted({one.score for one in found}, reverse=True)
    plain = Translator.load("system", rescore=False, exact=True).translate(sources)
    assert plain == [line.split("\t")[2] for line in read_lines(Path("list"))][::4] != expected


def test_a_stopped_translation_does_not_resume_under_other_photographs(expected):
    from fairseq_mmvnmt.cli import translate

    identities = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(translate, "write_chunks", lambda *given: identities.append(given[-1]()))
        for other in ("a.png", "a.png", "b.png"):
            shutil.copy(f"photos/{other}", "photo.png")
            assert mmvnmt("translate --path system -i source --image photo.png -o out") == 0
    assert identities[0] == identities[1] != identities[2]


def test_a_folder_that_lacks_a_part_is_refused(expected):
    for name, message in (
        ("scorers/backward/model.json", "does not exist"),
        ("rescoring.json", "lacks"),
    ):
        Path("system", name).unlink()
        with pytest.raises(InputError, match=message):
            Translator.load("system")


def test_only_weights_for_the_models_own_list_are_exported(tuned, data, expected, capsys):
    assert mmvnmt(f"rescore tune --nbest {data}/test.de --reference {data}/test.de -o w.json") == 0
    export = f"export --path {tuned}/model -o system --overwrite --weights"
    assert mmvnmt(f"{export} w.json") == 1
    assert "one list from `mmvnmt translate --nbest N`" in capsys.readouterr().err
    assert mmvnmt(f"{export} {tuned}/w.json") == 0
