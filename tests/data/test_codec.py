import pytest
from fairseq.data import Dictionary

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.errors import InputError


def codec(folder, text):
    dictionary = Dictionary()
    dictionary.encode_line(text)
    return Codec(folder, "en", dictionary)


def test_a_folder_of_words_warns_of_unknown_ones_and_never_matches_them(tmp_path, caplog):
    words = codec(tmp_path, "a dog .")
    tokens = words.encode(["A dog ."], as_stored=False)
    assert "1 words are unknown" in caplog.text
    assert words.decode(tokens, True) == ["<unk> dog ."]
    assert words.decode(tokens, True, references=True) == ["<<unk>> dog ."]


def test_a_folder_of_foreign_subwords_takes_only_text_that_is_split(tmp_path):
    pieces = codec(tmp_path, "a do@@ g")
    assert pieces.decode(pieces.encode(["a do@@ g", "a"], as_stored=True), True) == ["a dog", "a"]
    with pytest.raises(InputError, match="already split"):
        pieces.encode(["a dog"], as_stored=True)


def test_subword_nmts_codes_split_new_text(tmp_path):
    (tmp_path / "bpe.codes").write_text("#version: 0.2\nd o\n")
    pieces = codec(tmp_path, "a do@@ g")
    assert pieces.encode(["a dog"], as_stored=True)[0].tolist() == [4, 5, 6, 2]
