import gzip
import lzma
import random

import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import MAX_LINE_BYTES, read_lines
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k
from fairseq_mmvnmt.text.subwords import Subwords, join_pieces

LINES = ["ein hund läuft", "", "a\u2028b\rc\x85d\te", "last"]
CLEAN = "".join(f"{line}\n" for line in LINES).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean", CLEAN),
        ("crlf", CLEAN.replace(b"\n", b"\r\n")),
        ("bom", b"\xef\xbb\xbf" + CLEAN),
        ("no last newline", CLEAN[:-1]),
        ("text.gz", gzip.compress(CLEAN, mtime=0)),
        ("text.xz", lzma.compress(CLEAN)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(read_lines(tmp_path / name)) == LINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin", "ok\nläuft\n".encode("latin-1"), "latin:2: not UTF-8"),
        ("wide", "ok\n".encode("utf-16-le"), "wide:1: holds a NUL"),
        ("mac", b"one\rtwo\r", "CR alone"),
        ("cut.gz", gzip.compress(CLEAN, mtime=0)[:-9], "cannot be decompressed"),
        ("long", b"ok\n" + b"x" * (MAX_LINE_BYTES + 1), "long:2: a line is over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_its_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_lines(tmp_path / name))


def test_a_terminals_colour_codes_are_not_text(tmp_path):
    (tmp_path / "saved").write_text("\x1b[1;32mein \x1b[Khund\x1b[0m [0m\n\x1b[m\n")
    assert list(read_lines(tmp_path / "saved")) == ["ein hund [0m", ""]


def test_any_text_survives_splitting_and_joining():
    generator = random.Random(0)
    parts = [*"ab ü犬😀\t\r\xa0\u2028\u2581\u200bﬁ①", "  ", "<unk>", "</s>", "<0x41>", "@@ ", "|||"]
    lines = ["".join(generator.choices(parts, k=generator.randrange(9))) for _ in range(2000)]
    subwords = Subwords.train(lines[:300], 400)
    lines += ["unseen: Ω Ж ß"]
    assert not any(character.isspace() for piece in subwords.pieces for character in piece)
    for line, ids in zip(lines, subwords.encode(lines), strict=True):
        assert min(ids, default=4) >= 4
        assert join_pieces(subwords.pieces[i] for i in ids) == line


def test_a_vocabulary_that_is_too_small_says_what_is_needed():
    with pytest.raises(InputError, match=r"--vocab-size 10 is too small.* need 26\d"):
        Subwords.train(["abc"], 10)


def test_tokenising_lower_cases_normalises_and_escapes():
    raw = ["The man's “big” dog, (Rex) runs."]
    expected = "the man &apos;s &quot; big &quot; dog , ( rex ) runs ."
    assert list(tokenize_like_multi30k(raw, "en")) == [expected]


@pytest.mark.parametrize("language", ["en", "de"])
def test_tokenising_reproduces_multi30k(real_data, language):
    raw = read_lines(real_data / f"multi30k/raw/val.{language}.gz")
    official = list(read_lines(real_data / f"multi30k/tok/val.lc.norm.tok.{language}"))
    assert list(tokenize_like_multi30k(raw, language)) == official


def test_multi30ks_raw_german_survives_splitting_and_joining(real_data):
    lines = list(read_lines(real_data / "multi30k/raw/train.de.gz"))
    subwords = Subwords.train(lines, 2000)
    assert [join_pieces(subwords.pieces[i] for i in ids) for ids in subwords.encode(lines)] == lines
