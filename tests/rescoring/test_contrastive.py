"""The photograph as a tie-breaker, with an image-text model whose every opinion is known."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fairseq_mmvnmt import Rescorer
from fairseq_mmvnmt.images.photos import read_photo
from fairseq_mmvnmt.rescoring.differences import main_words, replacements
from fairseq_mmvnmt.rescoring.pretrained import image_text_models
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import mmvnmt, write

WIDTH = 64


class Colours:
    """A photograph's redness, and a word's ending -in, lie along the first axis.

    The rest is noise that outweighs them, so a plain cosine is a poor guide.
    """

    photographs = 0

    def of_photographs(self, photos):
        self.photographs += len(photos)
        pixels = [read_photo(photo).getpixel((0, 0)) for photo in photos]
        return np.array([[2 + red / 100, *noise(rest)] for red, *rest in pixels])

    def of_texts(self, texts):
        stems = [text.split()[-1].removesuffix("in") for text in texts]
        pairs = zip(texts, stems, strict=True)
        return np.array(
            [[4 * text.endswith("in"), *noise(s) + noise(text) / 4] for text, s in pairs]
        )


def noise(seed):
    draws = random.Random(str(seed))
    return np.array([draws.gauss(0, 1) for _ in range(WIDTH - 1)])


def write_set(name, nouns, first_photo):
    """With a system's list, in which the feminine reading comes last and far behind."""
    Path(name).mkdir()
    rows, lines = [], []
    for noun in nouns:
        readings = [f"Ein {noun} wartet hier.", f"Eine {noun}in wartet hier."]
        for photo in range(first_photo, first_photo + 8):
            texts = {readings[0]: -1, f"Ein {noun} steht hier.": -1.2, readings[1]: -3}
            lines += [f"{len(rows)}\t{score:.4f}\t{text}" for text, score in texts.items()]
            rows.append(
                (
                    "Someone waits here.",
                    readings[photo % 2],
                    readings[1 - photo % 2],
                    f"{photo}.png",
                )
            )
    files = "src.en", "correct.de", "incorrect.de", "img.order"
    for file, column in zip(files, zip(*rows, strict=True), strict=True):
        write(f"{name}/{file}", column)
    write(f"{name}.nbest", lines)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """In validation the system's best is right, and a near second has one other word."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(image_text_models, "load_image_text_model", lambda _: colours)
    colours = Colours()
    Path("model").mkdir(), write("model/config.json", ["{}"]), Path("photos").mkdir()
    for number in range(60):
        Image.new("RGB", (4, 4), (number % 2 * 250, number, 0)).save(f"photos/{number}.png")
    references = [f"Ein Ding{n} liegt auf Tisch{n} herum." for n in range(40)]
    write("valid.en", ["Someone waits."] * 40)
    write("valid.de", references), write("valid.images", [f"{n}.png" for n in range(40)])
    lines = (
        f"{n}\t{score:.4f}\t{text}"
        for n, best in enumerate(references)
        for score, text in ((-1, best), (-1.1, best.replace("Tisch", "Platte")))
    )
    write("valid.nbest", lines)
    write_set("tuning", ["Maler", "Bäcker", "Fahrer", "Spieler"], 40)
    write_set("test", ["Lehrer", "Sänger", "Läufer"], 50)
    return colours


VALID = "--nbest valid.nbest --source valid.en --images valid.images --root photos"
TUNE = f"rescore tune {VALID} --reference valid.de --image-text-model model -o w.json"
PROBE = "rescore probe --contrastive test --root photos"


def shares(line, capsys):
    capsys.readouterr()
    assert mmvnmt(line) == 0
    return [float(share) for share in re.findall(r"^ *([\d.]+)%", capsys.readouterr().out, re.M)]


@pytest.mark.parametrize("lists", ["--contrastive-nbest tuning.nbest", ""])
def test_the_image_decides_new_nouns_and_leaves_other_words_alone(lists, capsys):
    assert shares(f"{TUNE} --contrastive tuning {lists}", capsys) == [100]
    assert shares(f"{PROBE} --nbest test.nbest --weights w.json", capsys) == [100, 50, 100]
    assert mmvnmt(f"rescore apply {VALID} --weights w.json") == 0
    assert capsys.readouterr().out == Path("valid.de").read_text()
    listed = [("Ein Koch wartet.", -1), ("Eine Kochin wartet.", -2), ("Ein Kochin wartet.", -1.5)]
    chosen = Rescorer.load("w.json").choose(
        ["Someone waits."] * 3, [listed] * 3, ["photos/1.png", "photos/2.png", None]
    )
    assert chosen == [listed[1][0], listed[0][0], listed[0][0]]


def test_weights_for_lists_without_scores_take_plain_strings():
    for name in ("valid.nbest", "tuning.nbest"):
        lists = [[entry.text for entry in one.entries] for one in read_nbest(Path(name))]
        write(name, [json.dumps({"hypotheses": texts}) for texts in lists])
    assert mmvnmt(f"{TUNE} --contrastive tuning --contrastive-nbest tuning.nbest") == 0
    listed, photos = ["Ein Koch wartet.", "Eine Kochin wartet."], ["photos/2.png", "photos/1.png"]
    assert Rescorer.load("w.json").choose(["Someone waits."] * 2, [listed] * 2, photos) == listed


def test_a_source_that_states_the_reading_overrules_the_photograph():
    assert mmvnmt(f"{TUNE} --contrastive tuning --contrastive-nbest tuning.nbest") == 0
    listed = [("Eine Kochin wartet.", -1), ("Ein Koch wartet.", -2)]
    sources, photos = ["Someone waits.", "Someone waitsin."], ["photos/2.png"] * 2
    chosen = Rescorer.load("w.json").choose(sources, [listed] * 2, photos)
    assert chosen == [listed[1][0], listed[0][0]]


def test_bleu_alone_gives_the_image_no_say_and_the_image_alone_does_harm(capsys):
    assert mmvnmt(TUNE) == 0
    assert shares(f"{PROBE} --nbest test.nbest --weights w.json", capsys)[0] == 50
    assert mmvnmt(f"rescore apply {VALID} --image-text-model model") == 0
    assert 10 < capsys.readouterr().out.count("Platte") < 30


def test_the_image_gets_no_weight_that_would_cost_bleu(capsys):
    shown = [f"Ein Maler{n} wartet hier lange." for n in range(40)]
    other = [re.sub(r"Ein (\w+)", r"Eine \1in", text) for text in shown]
    lists = enumerate(zip(shown, other, strict=True))
    write("valid.nbest", (f"{n}\t-{k}.0000\t{t}" for n, two in lists for k, t in enumerate(two, 1)))
    write("valid.de", shown)
    assert shares(f"{TUNE} --contrastive tuning --contrastive-nbest tuning.nbest", capsys) == [50]
    assert mmvnmt(f"rescore apply {VALID} --weights w.json") == 0
    assert capsys.readouterr().out.splitlines() == shown


def test_a_reading_that_no_candidate_has_is_counted(capsys, caplog):
    lines = Path("tuning.nbest").read_text("utf-8").splitlines()
    write("tuning.nbest", [line for line in lines if "Malerin" not in line])
    assert shares(f"{TUNE} --contrastive tuning --contrastive-nbest tuning.nbest", capsys) == [87.5]
    assert "4 of 32 contrastive lines have no candidate with the right reading" in caplog.text


@pytest.mark.parametrize("cache", ["", "--no-cache"])
def test_each_photograph_is_encoded_once(model, cache):
    write("valid.images", [f"{n % 10}.png" for n in range(39)] + [""])
    assert mmvnmt(f"{TUNE} --contrastive tuning {cache}") == 0
    assert model.photographs == 10 + 8
    assert mmvnmt(f"rescore apply {VALID} --weights w.json {cache}") == 0
    assert model.photographs == 18 + 10 * bool(cache)


def test_one_photograph_serves_every_sentence(capsys):
    write("same", ["7.png"] * 40)
    choices = []
    for images in ("--image 7.png", "--images same"):
        apply = f"rescore apply --nbest valid.nbest {images} --root photos"
        assert mmvnmt(f"{apply} --image-text-model model") == 0
        choices.append(capsys.readouterr().out)
    assert choices[0] == choices[1] != Path("valid.de").read_text()


def test_a_tie_between_a_sets_own_translations_counts_as_a_half(capsys):
    write(
        "test/incorrect.de",
        Path("test/correct.de").read_text("utf-8").replace(".", "!").split("\n")[:-1],
    )
    assert shares(f"{PROBE} --image-text-model model", capsys) == [50]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TUNE} --contrastive-nbest tuning.nbest", "needs --contrastive"),
        (f"{TUNE} --contrastive tuning --contrastive-nbest test.nbest", "src.en has 32 sentences"),
        (f"{TUNE.replace('--source valid.en', '')} --contrastive test", "needs --source"),
        (f"{TUNE} --contrastive photos", "pass --languages"),
        (
            f"{TUNE.replace('--image-text-model model', '')} --contrastive test",
            "needs --image-text",
        ),
        (
            f"{TUNE.replace('--images valid.images', '')} --contrastive test",
            "photographs are needed",
        ),
        (f"{PROBE} --image-text-model model --images valid.images", "has its own sentences"),
    ],
)
def test_bad_input_gets_one_message(line, message, capsys):
    assert mmvnmt(line) == 1
    assert message in capsys.readouterr().err
    assert not Path("w.json").exists()


def test_a_damaged_contrast_is_refused(capsys):
    assert mmvnmt(f"{TUNE} --contrastive tuning") == 0
    fields = json.loads(Path("w.json").read_text())
    for direction, message in (("1 nan", "is not a weights file"), ("1 0", "contrast is not of")):
        fields["features"]["image"]["contrast"]["direction"] = direction
        Path("w.json").write_text(json.dumps(fields))
        assert mmvnmt(f"rescore apply {VALID} --weights w.json") == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Ein Läufer hat Spaß.", "Eine Läuferin hat Spaß!", [("ein läufer", "eine läuferin")]),
        ("a red hat on a man", "a blue hat on a boy", [("red", "blue"), ("man", "boy")]),
        ("he has a bat .", "He has a baseball bat.", [("a bat", "a baseball bat")]),
        ("これは指揮棒の写真です。", "これは警棒の写真です。", [("指揮棒", "警棒")]),
        ("これ は かご の 写真", "これ は ゴール の 写真", [("かご", "ゴール")]),
        ("それはコース料理に違いない。", "それはコースに違いない。", [("コース料理", "コース")]),
        ("यह बल्ला है", "यह चमगादड़ है", [("बल्ला", "चमगादड़")]),
        ("the same.", "The same", []),
        ("", "a word", []),
    ],
)
def test_the_words_that_differ(first, second, expected):
    assert replacements(first, second) == expected
    assert replacements(second, first) == [pair[::-1] for pair in expected]


def test_a_stretchs_main_word_is_its_longest_own():
    assert main_words(("ein älterer läufer", "eine, älterer frau")) == ("läufer", "eine")
    assert main_words(("a bat", "a baseball bat")) is None
