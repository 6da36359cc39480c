import random
import unicodedata

import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.form import bleu_tokenizer as choosing
from fairseq_mmvnmt.text.form.description import TextForm, form_of
from fairseq_mmvnmt.text.form.order import check_order
from fairseq_mmvnmt.text.form.spelling import unescape
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k
from fairseq_mmvnmt.text.word_lists import read_word_list, word_key
from tests.helpers import command


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("l&apos; été , enfin .", TextForm(True, True, True, True, True)),
        (decomposed("L'été, enfin."), TextForm(False, False, False, False, True)),
        ("the UNK and the <unk> sleep", TextForm(None, True, None, None, True)),
        ("猫が窓辺で眠る。", TextForm(False, None, None, True, False)),
    ],
)
def test_a_form_is_described_as_far_as_the_lines_show_it(line, expected):
    assert form_of([line] * 5) == expected
    assert (form_of([line]).tokenized, form_of([line]).lowercase) == (None, None)


@pytest.mark.parametrize(
    ("language", "raw", "expected"),
    [
        ("en", "Zoë's “café” isn't R&B.", "zoë &apos;s &quot; café &quot; isn &apos;t r &amp; b ."),
        ("en", "At 5 o'clock, St. Ives [UK]!", "at 5 o &apos;clock , st. ives &#91; uk &#93; !"),
        ("fr", "L'élève n'a qu'un <unk>...", "l&apos; élève n&apos; a qu&apos; un <unk> ..."),
        ("de", "Geht's für 3,50 €?", "geht &apos; s für 3,50 € ?"),
        ("hi", "बिल्ली सो रही है।", "बिल्ली सो रही है ।"),
        ("th", "แมวนั่งอยู่ที่นี่!", "แมวนั่งอยู่ที่นี่ !"),
        ("yo", "Ọ̀rẹ́ mi, ẹ káàbọ̀.", "ọ̀rẹ́ mi , ẹ káàbọ̀ ."),
    ],
)
def test_every_form_of_a_line_is_tokenised_alike(language, raw, expected):
    forms = [raw, expected, unescape(expected), expected.title()]
    forms += [decomposed(line) for line in forms]
    forms += [f" {line.replace(' ', '  ')}\t" for line in forms]
    assert set(tokenize_like_multi30k(forms, language)) == {expected}


@pytest.mark.parametrize("language", ["en", "de", "fr"])
def test_tokenising_leaves_multi30ks_tokenised_files_alone(real_data, language):
    lines = [x for path in real_data.glob(f"multi30k/tok/*.{language}") for x in read_lines(path)]
    assert len(lines) == 31_014
    assert list(tokenize_like_multi30k(lines, language)) == lines


@pytest.mark.parametrize("line", ["He said 'go.'", "It is 5.'", "In the U.S.'"])
def test_the_spaces_that_moses_leaves_after_a_quotation_stay(line):
    once = list(tokenize_like_multi30k([line], "en"))
    assert list(tokenize_like_multi30k(once, "en")) == once


def test_plain_tokenised_text_does_not_wait_for_moses(tmp_path):
    (tmp_path / "run.py").write_text(
        "import sys\nfrom fairseq_mmvnmt.text.moses import tokenize_like_multi30k as tokenize\n"
        "print(*tokenize(['a t-shirt &apos;s hem .'], 'en'), 'sacremoses' in sys.modules)"
    )
    assert command(f"python {tmp_path}/run.py").stdout == "a t-shirt &apos;s hem . False\n"


@pytest.mark.parametrize(
    ("references", "expected"),
    [
        (["a dog .", "犬 だ 。", "etc."], "none"),
        (["no stop"], "none"),
        (["A dog.", "Who?", "no stop"], "13a"),
        (["He flew to 中华人民共和国 in the spring of that year."], "13a"),
        (["猫が窓辺で眠る。", "はい。"], "char"),
        (["コンピューター が 壊れ た 。"], "none"),
        (["你好。", "我买了 3 本很有意思的书。"], "zh"),
        (["แมวนั่งอยู่ที่หน้าต่าง และมองดูนกบนต้นไม้"], "char"),
        (["แมว นั่ง อยู่ ที่ หน้าต่าง"], "none"),
    ],
)
def test_references_get_their_usual_tokeniser(references, expected, monkeypatch):
    monkeypatch.setattr(choosing, "find_spec", lambda name: None)
    assert choosing.bleu_tokenizer(references) == expected


def test_japanese_gets_mecab_where_it_is_installed(monkeypatch, caplog):
    monkeypatch.setattr(choosing, "find_spec", lambda name: name)
    with caplog.at_level("INFO"):
        assert choosing.bleu_tokenizer(["猫が窓辺で眠る。"]) == "ja-mecab"
    assert "ja-mecab" in caplog.text


def translated(count, wrong):
    """References, and translations in which that share of the words is wrong."""
    draws = random.Random(count)
    words = [
        [f"w{draws.randrange(500)}" for _ in range(draws.randint(6, 20))] for _ in range(count)
    ]
    output = [[word if draws.random() > wrong else "x" for word in line] for line in words]
    return list(map(" ".join, words)), list(map(" ".join, output))


@pytest.mark.parametrize(
    ("count", "reorder", "same_language", "message"),
    [
        (300, lambda x: x[::-1], False, "lengths of their sentences are unrelated"),
        (20, lambda x: x[::-1], True, "as line 1 does line 20"),
        (300, lambda x: x[:250] + x[251:] + x[:1], True, "line 25[12], its sentences come 1 earl"),
        (300, lambda x: x[:100] + x[:2] + x[100:-2], True, "line 10[1-3], its .* come 2 later"),
    ],
)
def test_lines_in_another_order_are_refused(count, reorder, same_language, message):
    references, output = translated(count, 0.4)
    check_order("out", output, "ref", references, same_language)
    with pytest.raises(InputError, match=f"out does not belong with ref.*{message}"):
        check_order("out", reorder(output), "ref", references, same_language)


def test_a_poor_translation_in_the_right_order_passes():
    references, output = translated(300, 0.7)
    draws = random.Random(1)
    rambling = [" ".join(line.split()[:3] + ["x"] * draws.randrange(99)) for line in output]
    check_order("out", rambling, "ref", references, same_language=True)


@pytest.mark.parametrize(
    "text",
    [
        "bär\nl'eau\n1,000\nहिंदी\n",
        "\ufeffBär, L’eau,1,000,हिंदी",
        decomposed("# nouns\r\nbär  l&apos;eau\t1,000\r\n\r\nहिंदी"),
        '"bär";"l\'eau";"1,000";"हिंदी";',
    ],
)
def test_a_word_list_is_the_same_however_it_is_written(text, tmp_path):
    (tmp_path / "list").write_bytes(text.encode())
    assert read_word_list(tmp_path / "list") == {"bär", "l'eau", "1,000", "हिंदी"}
    assert word_key(decomposed("&quot;BÄR!")) == "bär"


def test_an_empty_word_list_is_refused(tmp_path):
    (tmp_path / "list").write_text(" ,\n")
    with pytest.raises(InputError, match="holds no words"):
        read_word_list(tmp_path / "list")
