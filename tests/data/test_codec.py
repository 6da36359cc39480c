"""A model reads any text in the form of its own training text."""

import unicodedata

import pytest

from fairseq_mmvnmt.data.folder_codecs import folder_codecs
from fairseq_mmvnmt.errors import InputError
from tests.helpers import mmvnmt, write

RAW = [
    "A man's dog runs, and barks.",
    "The café is open, isn't it?",
    "Two cats & a dog sit, quietly.",
    "Anna paints a wall, slowly.",
    "A boy's kite flies, high up.",
    "Bob's bike is red, and new.",
    "The man's dog waits...",
    "A man's dog",
]
TOKENISED = [
    "A man &apos;s dog runs , and barks .",
    "The café is open , isn &apos;t it ?",
    "Two cats &amp; a dog sit , quietly .",
    "Anna paints a wall , slowly .",
    "A boy &apos;s kite flies , high up .",
    "Bob &apos;s bike is red , and new .",
    "The man &apos;s dog waits ...",
    "A man &apos;s dog",
]
LOWER = [line.lower() for line in TOKENISED]
UNESCAPED = [line.replace("&apos;", "'").replace("&amp;", "&") for line in LOWER]
JAPANESE = [
    f"{who} は 公園 で 本 を 読 ん で い ま す 。" for who in ["私", "彼", "君", "母", "父", "兄"]
]
UNSPACED = [line.replace(" ", "") for line in JAPANESE]


def of_dictionary(folder, text):
    write(folder / "dict.en.txt", [f"{symbol} 1" for symbol in text.split()])
    return folder_codecs(folder, "en", "en")[0]


def trained_on(folder, lines, options=""):
    lines = lines[:6] * 3 + lines
    write(folder / "t.en", lines)
    write(folder / "t.de", [f"Satz {number}" for number in range(len(lines))])
    assert mmvnmt(f"prepare -s en -t de --train {folder}/t -o {folder}/data {options}") == 0
    return folder_codecs(folder / "data", "en", "de")[0]


@pytest.mark.parametrize(
    ("own", "options", "given"),
    [
        (LOWER, "--tokenized", [RAW, TOKENISED, UNESCAPED]),
        (LOWER, "", [RAW, TOKENISED, UNESCAPED]),
        (UNESCAPED, "", [RAW, TOKENISED, LOWER]),
        (TOKENISED, "", [RAW]),
        (RAW[:6], "", [TOKENISED[:6]]),
        (UNSPACED, "", [JAPANESE]),
        (JAPANESE, "", []),
    ],
)
def test_each_form_becomes_the_training_texts(tmp_path, own, options, given):
    codec = trained_on(tmp_path, own, options)
    untidy = [f" {unicodedata.normalize('NFD', line).replace(' ', '  ')}\t" for line in own]
    for lines in (own, untidy, *given):
        assert codec.decode(codec.encode(lines), as_stored=True) == own


def test_invisible_and_ornamental_characters_are_read_plainly(tmp_path):
    codec = trained_on(tmp_path, RAW, "--case-marks")
    assert codec.encode(["Ａ ki\u00adte ﬂies\u200b."]) == codec.encode(["A kite flies."])
    assert codec.unknown_characters("Ａ CAFE\u0301 ﬂies 🐈 ø") == ["🐈", "ø"]


def test_what_cannot_be_converted_is_refused(tmp_path):
    (tmp_path / "ja").mkdir()
    with pytest.raises(InputError, match="is split into words, and this has no spaces"):
        trained_on(tmp_path / "ja", JAPANESE).encode(UNSPACED[:1])
    with pytest.raises(InputError, match="the candidates are lower-cased"):
        trained_on(tmp_path, RAW).style.check_case(LOWER, "the candidates")


@pytest.mark.parametrize("name", ["prepared.json", "sentencepiece.model"])
def test_a_folder_that_lacks_a_file_of_its_preparation_is_refused(tmp_path, name):
    trained_on(tmp_path, LOWER, "--tokenized")
    (tmp_path / "data" / name).unlink()
    with pytest.raises(InputError, match=f"its {name} is missing"):
        folder_codecs(tmp_path / "data", "en", "de")


def test_a_folder_of_words_warns_of_unknown_ones(tmp_path, caplog):
    words = of_dictionary(tmp_path, "a dog .")
    assert words.decode(words.encode(["a cat ."]), True) == ["a <unk> ."]
    assert "1 words are not in the en dictionary" in caplog.text


def test_a_folder_of_foreign_subwords_takes_only_text_that_is_split(tmp_path):
    pieces = of_dictionary(tmp_path, "a do@@ g")
    assert pieces.decode(pieces.encode(["a do@@ g", "a"]), True) == ["a dog", "a"]
    with pytest.raises(InputError, match="already split"):
        pieces.encode(["a dog"])


def test_subword_nmts_codes_split_new_text(tmp_path):
    (tmp_path / "bpe.codes").write_text("#version: 0.2\nd o\n")
    assert of_dictionary(tmp_path, "a do@@ g").encode(["a dog"]) == [[4, 5, 6, 2]]
