"""Lists and references in other forms, and lists in another order, through the commands."""

import html
import json
import random
import unicodedata
from pathlib import Path

import pytest
import sacrebleu

from tests.helpers import mmvnmt, write

WORDS = ["l&apos;", "&quot;", "été", *(f"mot{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")]
FORMS = {
    "unescaped": html.unescape,
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "oddly spaced": lambda text: text.replace(" ", "  "),
    "raw": lambda text: text.replace(" .", "."),
    "cased": lambda text: text.replace("mot", "Mot"),
}


def references(split, form=str):
    draws = random.Random(split)
    return [form(" ".join(draws.choices(WORDS, k=draws.randint(6, 12))) + " .") for _ in range(40)]


def save_list(name, split, errors, form=str):
    """A system with up to that many wrong words in a candidate, as its score roughly tells."""
    draws, lines = random.Random(f"{split}{errors}"), []
    for i, reference in enumerate(references(split)):
        for wrong in draws.choices(range(errors + 1), k=3):
            text = form(" ".join(["x"] * wrong + reference.split()[wrong:]))
            lines.append(f"{i} ||| {text} ||| f= {-wrong} ||| {draws.gauss(-wrong, 0.5)}")
    return write(name, lines)


@pytest.fixture
def rescore(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ref", references("dev"))
    save_list("good.dev", "dev", 2), save_list("poor.dev", "dev", 5)

    def run(arguments, status=0):
        assert mmvnmt(f"rescore {arguments}") == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


BOTH = "--nbest good.dev --nbest poor.dev"
TUNE = f"tune {BOTH} --reference ref --folds 2 -o w.json"


@pytest.mark.parametrize("form", ["unescaped", "decomposed", "oddly spaced"])
def test_another_spelling_changes_nothing(rescore, form):
    actions = [
        f"{TUNE} --overwrite",
        f"oracle {BOTH} --reference ref",
        f"merge {BOTH}",
        f"apply {BOTH} --weights w.json",
    ]
    clean = list(map(rescore, actions))
    write("ref", references("dev", FORMS[form])), save_list("poor.dev", "dev", 5, FORMS[form])
    assert list(map(rescore, actions)) == clean
    save_list("good.dev", "dev", 2, FORMS[form])
    assert rescore(actions[-1]) == clean[-1]


def test_unescaping_the_lists_unescapes_the_references(rescore):
    oracle = f"oracle {BOTH} --reference ref"
    assert rescore(f"{oracle} --unescape") == html.unescape(rescore(oracle))


@pytest.mark.parametrize(("form", "option"), [("raw", "--tokenize 13a"), ("cased", "--case lower")])
def test_a_form_that_cannot_be_converted_is_refused_by_name(rescore, form, option):
    chosen = rescore(f"oracle {BOTH} --reference ref --tokenize 13a")
    write("other", references("dev", FORMS[form]))
    for action in ("oracle", "tune -o new"):
        assert f"the references are {form}" in rescore(f"{action} {BOTH} --reference other", 1)
    assert rescore(f"oracle {BOTH} --reference other {option} --tokenize 13a") == chosen

    rescore(TUNE)
    save_list("poor.dev", "dev", 5, FORMS[form])
    assert f"poor.dev is {form} but good.dev is" in rescore(f"merge {BOTH}", 1)
    save_list("good.dev", "dev", 2, FORMS[form])
    assert f"{form} but list 1 of the tuning is" in rescore(f"apply {BOTH} --weights w.json", 1)


def test_references_without_spaces_get_their_tokeniser(rescore, caplog):
    reference, near = "小猫在窗台上睡觉。", "小猫在窗台上休息。"
    write("ref", [reference]), write("list", ["一只狗在跑。", near])
    assert rescore("oracle --nbest list --per-sentence 2 --reference ref") == f"{near}\n"
    expected = sacrebleu.corpus_bleu([near], [[reference]], tokenize="zh").score
    assert f"BLEU is {expected:.2f}" in caplog.text


def test_references_are_checked_beside_a_source(rescore):
    write("source", references("dev")), write("ref", references("dev")[::-1])
    oracle = f"oracle {BOTH} --source source --reference ref"
    assert "good.dev does not belong with ref" in rescore(oracle, 1)
    assert len(rescore(f"{oracle} --trust-order").splitlines()) == 40


def test_empty_lines_after_the_last_reference_do_not_count(rescore):
    chosen = rescore(f"oracle {BOTH} --reference ref")
    write("ref", [*references("dev"), "", " "])
    assert rescore(f"oracle {BOTH} --reference ref") == chosen
    assert "is empty" in rescore(f"oracle {BOTH} --reference {write('none', [''] * 40)}", 1)


def test_the_lines_a_sentence_are_asked_for_and_remembered(rescore):
    write("list", [text for line in references("dev") for text in (f"x x {line}", line)])
    tune = "tune --nbest list --reference ref --folds 2 -o w.json"
    assert "pass --per-sentence 2" in rescore(tune, 1)
    rescore(f"{tune} --per-sentence 2")
    assert rescore("apply --nbest list --weights w.json").splitlines() == references("dev")


def test_lists_of_one_format_are_refused_in_the_other_order(rescore):
    rescore(TUNE)
    save_list("a", "test", 2), save_list("b", "test", 5)
    assert len(rescore("apply --nbest a --nbest b --weights w.json").splitlines()) == 40
    swapped = "apply --nbest b --nbest a --weights w.json"
    assert "b and a seem to have changed places" in rescore(swapped, 1)
    assert len(rescore(f"{swapped} --trust-order").splitlines()) == 40


def test_lists_that_look_alike_are_told_apart_by_name(rescore):
    save_list("poor.dev", "dev", 2), save_list("good.test", "test", 2)
    save_list("poor.test", "test", 2)
    rescore(TUNE)
    rescore("apply --nbest good.test --nbest poor.test --weights w.json")
    swapped = "apply --nbest poor.test --nbest good.test --weights w.json"
    assert "poor.test is list 1, but is named like list 2" in rescore(swapped, 1)


def test_a_list_of_another_format_is_refused(rescore):
    rescore(f"{TUNE} --without *.f")
    plain = write("plain", references("dev"))
    assert "was a moses list" in rescore(
        f"apply --nbest good.dev --nbest {plain} --weights w.json", 1
    )


def test_a_damaged_description_of_the_lists_is_refused(rescore):
    rescore(TUNE)
    fields = json.loads(Path("w.json").read_text())
    for lists in (fields["lists"][:1], [{}, {}], 3):
        Path("w.json").write_text(json.dumps(fields | {"lists": lists}))
        assert "is not a weights file" in rescore(f"apply {BOTH} --weights w.json", 1)
