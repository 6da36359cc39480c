"""Files that a spreadsheet, an editor or a web page has changed: read right, or refused by line."""

import json
import math
import unicodedata

import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.tables import rows_of_names
from fairseq_mmvnmt.probing.contrastive_sets import read_contrastive_set
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from fairseq_mmvnmt.text.training_log import read_validations
from fairseq_mmvnmt.text.word_lists import read_word_list
from tests.helpers import mmvnmt, write

SENTENCES = ["ein bär schläft .", "der fuchs läuft .", "die eule ruft ."]
LAYOUTS = [
    "0\t{score}\t{text}",
    "H-0\t{score}\t{text}",
    "0 ||| {text} ||| LM0= -4 ||| {score}",
    "{score} ||| {text}",
    "{text}\t{score}",
    '{{"id": 0, "hyp": "{text}", "score": {score}}}',
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def candidates(layout, *scores):
    lines = [layout.format(score=s, text=t) for s, t in zip(scores, SENTENCES, strict=True)]
    (found,) = read_nbest(write("list", lines), per_sentence=3)
    return found.entries


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_infinitely_good_score_is_refused_and_an_infinitely_bad_one_comes_last(layout):
    infinity = "Infinity" if "hyp" in layout else "inf"
    for score in (infinity, "1e999"):
        with pytest.raises(InputError, match="list:2: the score is infinitely good"):
            candidates(layout, -0.125, score, -0.5)
    last = candidates(layout, -0.125, f"-{infinity}", -0.5)[-1]
    assert last[:2] == (SENTENCES[1], -math.inf)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0 ||||| LM0= -4 ||| -0.125"], "1: expected 'sentence"),
        ([f"-0.125 ||| {text}|" for text in SENTENCES], "1: .* a column after its final stop"),
        ([f"{text},checked" for text in SENTENCES], "1: .* a column after its final stop"),
        ([f"0.125 ||| {text} ||| 0" for text in SENTENCES], "1: .* a column of numbers"),
        (['0\t-0.125\t"ein bär', 'schläft ."', "1\t-0.500\tb"], "2: expected 'sentence<tab>"),
        (['H-0\t-0.125\t"ein bär', 'schläft ."'], "2: .* is part of a candidate"),
        (["0\t-0.125\ta", "0.0\t-0.250\tb", "1\t-0.500\tc"], "2: expected 'sentence<tab>"),
        (["H-0\t-0.125\ta", " H-0\t-0.250\tb"], "2: .* is part of a candidate"),
        (['{"text": "a", "translation": "b"}', '{"text": "c"}'], "2: .* not under the same key"),
    ],
)
def test_a_list_with_a_changed_column_or_a_broken_line_is_refused(lines, message):
    with pytest.raises(InputError, match=f"list:{message}"):
        list(read_nbest(write("list", lines)))


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        (["राम घर गया|", "सीता आई|", "वह सोया |"], ["राम घर गया|", "सीता आई|", "वह सोया |"]),
        (["0 ||| | a ||| -0.125"], ["| a"]),
        (['T-0\tes misst 5 "', 'H-0\t-0.125\t5 "'], ['5 "']),
        ([json.dumps({"hyp": "\x1b[32mein bär\x1b[0m"})], ["ein bär"]),
    ],
)
def test_a_texts_own_bars_and_quotes_stay_and_its_colours_go(lines, texts):
    assert [found.entries[0].text for found in read_nbest(write("list", lines))] == texts


@pytest.mark.parametrize("command", ["evaluate -r ref out", "rescore oracle --nbest out -r ref"])
@pytest.mark.parametrize("layout", ["{},", '"{}"', "7\t{}", "-0.125\t{}"])
def test_a_reference_that_is_still_a_table_is_refused(command, layout, capsys):
    write("out", SENTENCES * 2), write("ref", map(layout.format, SENTENCES * 2))
    assert mmvnmt(command.replace("out -r", "out --reference")) == 1
    assert "ref:1: " in (message := capsys.readouterr().err) and "the sentences alone" in message


@pytest.mark.parametrize(
    "lines",
    [
        ["sep=;", "Bär;Fuchs", "Eule;"],
        ["```text", "bär fuchs eule", "```"],
        ["bär,Ｆｕｃｈｓ,eule"],
    ],
)
def test_what_surrounds_a_word_list_is_no_word(lines):
    assert read_word_list(write("words", lines)) == {"bär", "fuchs", "eule"}


@pytest.mark.parametrize(
    ("lines", "beside"),
    [
        (["bär\t12", "fuchs\t7", "eule\t3"], "a number"),
        (["bär,NOUN", "fuchs,NOUN", "eule,NOUN", "rot,ADJ"], "'noun'"),
    ],
)
def test_a_word_list_with_a_second_column_is_refused(lines, beside):
    with pytest.raises(InputError, match=f"words:1: most lines have {beside} beside a word"):
        read_word_list(write("words", lines))
    assert read_word_list(write("words", "123")) == {"1", "2", "3"}


def test_a_title_or_a_phrase_among_single_words_is_pointed_out(caplog):
    assert read_word_list(write("words", ["bär", "roter fuchs", "eule"])) > {"roter", "fuchs"}
    assert "words:2: has several words" in caplog.text


def test_an_images_name_is_found_in_either_composition_and_a_near_miss_is_refused():
    rows = {unicodedata.normalize("NFD", "ein bär.jpg"): 0, "a.jpg": 1, "A.jpg": 2}
    names = ["ein bär.jpg#7", "A.jpg", "a.jpg", "", "other.jpg"]
    assert rows_of_names(names, rows).tolist() == [0, 2, 1, -1, -1]
    for name in ("ein bär.JPG", "ein\xa0bär.jpg"):
        with pytest.raises(InputError, match="Line 2 of the image list names 'ein"):
            rows_of_names(["a.jpg", name], rows)


def test_a_contrastive_set_is_balanced_in_any_spelling_and_may_end_in_empty_lines(tmp_path):
    write("src.en", ["a doctor", "a\xa0doctor", " "]), write("img.order", "ab")
    write("correct.de", ["ein arzt", "eine ärztin", "", ""])
    write("incorrect.de", [unicodedata.normalize("NFD", "eine ärztin"), "ein  arzt"])
    found = read_contrastive_set(tmp_path, "en", "de")
    assert found.balanced and found.parts[0].correct.lines == ["ein arzt", "eine ärztin"]


def test_a_logs_validations_survive_spacing_and_a_damaged_one_is_named(caplog):
    line = "epoch 1 | valid on 'valid' subset | loss 2.5 | num_updates {}"
    lines = [line.format(1).replace(" ", "\xa0"), line.format(2).replace(" | ", "|") + "|"]
    found = read_validations(write("log", [*lines, line.format("")]))
    assert found == {n: {"epoch": 1, "loss": 2.5, "num_updates": n} for n in (1, 2)}
    assert "log:3: this validation is cut off or altered" in caplog.text
    records = [{"valid_loss": "2", "valid_num_updates": str(n)} for n in (1, 2)]
    for indent in (None, 2):
        with pytest.raises(InputError, match="holds no validation results"):
            read_validations(write("log", [json.dumps(records, indent=indent)]))
