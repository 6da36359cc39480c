"""What `prepare` and `doctor` say of a corpus whose faults are known."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import ROOT, mmvnmt, write

PREPARE = "prepare -s en -t de -o data"
LATIN, KANA = "abcdefghijklmnopqrstuvwxyz", "あいうえおかきくけこさしすせそたちつてとなにぬねの"
RAW = [f"The {noun}'s owner waits, and Zoë looks." for noun in ("dog", "cat", "bus", "hat", "toy")]
TOKENIZED = [line.lower().replace("'", " &apos;").replace(",", " ,")[:-1] + " ." for line in RAW]
UNESCAPED = [line.replace("&apos;", "'") for line in TOKENIZED]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def translations(count, letters=LATIN, seed=0):
    """Two made-up languages. The second drops a fifth of the words, and in kana has no spaces."""
    random = np.random.default_rng(seed)
    first, second = (
        ["".join(random.choice(list(script), random.integers(2, 7))) for _ in range(500)]
        for script in (LATIN, letters)
    )
    rows = [random.zipf(1.2, random.integers(4, 16)) % 500 for _ in range(count)]
    space = " " * (letters == LATIN)
    return (
        [" ".join(first[word] for word in row) for row in rows],
        [space.join(second[word] for word in row[np.arange(len(row)) % 5 != 2]) for row in rows],
    )


def save(prefix, sources, targets):
    write(f"{prefix}.en", sources)
    write(f"{prefix}.de", targets)


def stored(name):
    return list(read_lines(Path("data", name)))


def named_line(message):
    return int(re.search(r"misaligned from about line ([\d,]+)", message)[1].replace(",", ""))


FAULTS = {
    "lost": lambda lines, at: [*lines[:at], *lines[at + 1 :], "end"],
    "added": lambda lines, at: [*lines[:at], "a heading", *lines[at:-1]],
    "reversed": lambda lines, at: lines[:at] + lines[at:][::-1],
    "patch": lambda lines, at: lines[:at] + lines[at + 1 : at + 91] + lines[at + 90 :],
}


@pytest.mark.parametrize("letters", [LATIN, KANA], ids=["latin", "kana"])
@pytest.mark.parametrize(
    ("fault", "count", "at"),
    [
        ("lost", 200, 0),
        ("added", 200, 110),
        ("reversed", 200, 0),
        ("lost", 3000, 1234),
        ("reversed", 3000, 1900),
        ("patch", 3000, 1000),
    ],
)
def test_misaligned_sides_are_refused_near_the_right_line(fault, count, at, letters, capsys):
    sources, targets = translations(count, letters)
    save("a", sources, FAULTS[fault](targets, at))
    assert mmvnmt(f"{PREPARE} --train a --vocab-size 600") == 1
    assert abs(named_line(capsys.readouterr().err) - at) <= 10
    assert not Path("data").exists()


@pytest.mark.parametrize("seed", range(6))
def test_aligned_sides_pass_at_any_size_and_in_any_order(seed):
    pairs = list(zip(*translations(600, (LATIN, KANA)[seed % 2], seed), strict=True))
    splits = {
        "train": pairs,
        "few": pairs[: 20 + 25 * seed],
        "sorted": sorted(pairs, key=lambda pair: len(pair[seed % 2])),
        "repeated": [pair for pair in pairs[:70] for _ in range(5)],
        "periodic": pairs[:33] * 9,
    }
    for name, some in splits.items():
        save(name, *zip(*some, strict=True))
    assert mmvnmt(f"{PREPARE} " + " ".join(f"--split {name}={name}" for name in splits)) == 0


def test_a_shift_shows_in_under_thirty_pairs(capsys):
    sources = [" ".join(f"w{(line * step) % 29}x" for step in (1, 3, 4, 7)) for line in range(26)]
    save("a", sources, FAULTS["lost"]([line.replace("w", "vu") for line in sources], 0))
    assert mmvnmt(f"{PREPARE} --train a") == 1
    assert named_line(capsys.readouterr().err) <= 3


def test_a_template_with_one_slot_gets_no_verdict():
    random = np.random.default_rng(0)
    first, second = (
        ["".join(random.choice(list(script), random.integers(2, 9))) for _ in range(300)]
        for script in (LATIN, KANA)
    )
    save(
        "a", [f"Here we see a {word}." for word in first], [f"{word}が見える。" for word in second]
    )
    assert mmvnmt(f"{PREPARE} --train a") == 0


def test_a_fault_can_be_accepted_and_doctor_finds_it_too(capsys):
    sources, targets = translations(400)
    save("a", sources, FAULTS["added"](targets, 250))
    assert mmvnmt(f"{PREPARE} --train a --accept-corpus") == 0
    assert mmvnmt("doctor data") == 1
    assert abs(named_line(capsys.readouterr().out) - 250) <= 10
    assert mmvnmt("doctor data --accept-corpus") == 0


@pytest.mark.parametrize(
    ("language", "lines", "message"),
    [
        ("de", [""] * 30, "Every line of b.de is empty"),
        ("en", [" "] * 20 + ["word"] * 10, "20 of the 30 lines of b.en are empty"),
        ("de", ["word"] * 20 + ["a " * 1024] + ["word"] * 9, "b.de:21: has"),
    ],
)
def test_an_added_split_with_empty_or_long_lines_is_refused(language, lines, message, capsys):
    for prefix in "ab":
        save(prefix, *translations(30))
    write(f"b.{language}", lines)
    assert mmvnmt(f"{PREPARE} --train a") == 0
    assert mmvnmt(f"{PREPARE} --valid b") == 1
    assert message in capsys.readouterr().err


def test_scores_beside_the_targets_are_refused_by_all_that_read_a_corpus(capsys):
    sources, targets = translations(40)
    save("a", sources, [f"{line}\t-0.4312" for line in targets])
    table = ROOT / "examples/ambiguity/en-de.toml"
    for line in (
        f"{PREPARE} --train a",
        f"ambiguate {table} --train a --images a.en --root . -o made",
        "distinctions -s en -t de --train a --draft man woman",
    ):
        assert mmvnmt(line) == 1
        assert re.search("a.de:1: .* has a score", capsys.readouterr().err)
    assert mmvnmt(f"{PREPARE} --train a --accept-corpus") == 0
    assert mmvnmt("doctor data") == 1
    assert re.search("train.de:1: .* has a score", capsys.readouterr().out)


def test_the_limit_can_be_raised():
    save("a", ["a " * 1500, "b"], ["c", "d"])
    assert mmvnmt(f"{PREPARE} --train a --valid a --max-subwords 2000") == 0
    assert stored("train.de") == ["c", "d"]


def test_duplicates_copies_and_overlaps_are_counted(caplog, capsys):
    save("a", ["x y", "y x", "x y", "same", "x y"], ["u v", "u v", "u v", "same", "v u"])
    save("b", ["y x", "y x", "new"], ["v u", "u v", "neu"])
    save("c", ["new"], ["neu"])
    write("d.en", ["other", "y x"])
    assert mmvnmt(f"{PREPARE} --train a --valid a") == 0
    assert mmvnmt(f"{PREPARE} --test b --split blind=d") == 0
    assert "test: 1 of 3 pairs also in train (line 2)" in caplog.text
    assert mmvnmt(f"{PREPARE} --split train1=c") == mmvnmt("doctor data") == 0
    for printed in (caplog.text, capsys.readouterr().out):
        assert "train: 1 of 5 pairs duplicated from an earlier line (line 3)" in printed
        assert "train: 1 of 5 pairs with a target copied from the source (line 4)" in printed
        assert "valid: THIS IS TRAINING DATA" in printed
        assert "test: 2 of 3 pairs also in train or train1 (lines 2, 3)" in printed
        assert "blind: 1 of 2 sentences also in train or train1 (line 2)" in printed


@pytest.mark.parametrize("option", ["--tokenize", "--tokenized"])
@pytest.mark.parametrize(
    "lines", [RAW, TOKENIZED, UNESCAPED, [unicodedata.normalize("NFD", line) for line in RAW]]
)
def test_either_option_gives_multi30ks_form(option, lines, caplog):
    save("a", lines, "abcde")
    assert mmvnmt(f"{PREPARE} --train a {option}") == 0
    assert stored("train.en") == TOKENIZED
    assert ("a.en: put 5 of 5" in caplog.text) == (option == "--tokenized" and lines != TOKENIZED)


def test_subwords_are_not_taken_for_tokens(capsys):
    save("a", ["a skate@@ board ."], ["ein brett ."])
    assert mmvnmt(f"{PREPARE} --train a --tokenized") == 1
    assert "a.en is split into subwords" in capsys.readouterr().err


def test_a_split_follows_the_training_texts_form_or_is_refused(capsys):
    save("a", UNESCAPED, "abcde")
    save("b", [unicodedata.normalize("NFD", line) for line in TOKENIZED], "abcde")
    save("c", RAW[:1], "a")
    assert mmvnmt(f"{PREPARE} --valid b --train a") == 0
    assert stored("valid.en") == stored("train.en") == UNESCAPED
    assert mmvnmt(f"{PREPARE} --test c") == 1
    assert "c.en is not tokenised and cased" in capsys.readouterr().err
    assert mmvnmt(f"{PREPARE} --test c --accept-corpus") == 0
    assert mmvnmt("doctor data") == 1
    assert "test.en is not tokenised and cased" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("training", "given", "status"), [(UNESCAPED, TOKENIZED, 0), (RAW, RAW, 1)]
)
def test_an_older_folder_that_was_called_tokenized_keeps_its_form(training, given, status):
    save("a", training, "abcde")
    save("b", given, "abcde")
    assert mmvnmt(f"{PREPARE} --train a") == 0
    record = Path("data/prepared.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"tokenized": True}))
    assert mmvnmt(f"{PREPARE} --test b --tokenized") == 0
    assert stored("test.en") == training
    assert mmvnmt("doctor data") == status


def test_doctor_accepts_what_tokenize_makes_of_unspaced_text():
    sources, targets = translations(20, KANA)
    save("a", sources, [f"{line}。" for line in targets])
    assert mmvnmt(f"{PREPARE} --train a --valid a --tokenize") == mmvnmt("doctor data") == 0


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("multi30k/raw/val.en.gz", "multi30k/raw/val.de.gz"),
        ("multi30k/tok/val.lc.norm.tok.en", "multi30k/tok/val.lc.norm.tok.fr"),
        ("enja/dev.en", "enja/dev.ja"),
        ("multi30k/task2/raw/train.1.en.gz", "multi30k/task2/raw/train.1.de.gz"),
    ],
)
def test_real_corpora_pass_until_lines_are_lost(real_data, source, target, capsys):
    sources, targets = (list(read_lines(real_data / name))[:1000] for name in (source, target))
    save("a", sources, targets)
    save("b", sources, FAULTS["lost"](FAULTS["lost"](targets, 250), 250))
    assert mmvnmt(f"{PREPARE} --train a") == 0
    assert mmvnmt(f"{PREPARE} --valid b") == 1
    assert abs(named_line(capsys.readouterr().err) - 250) <= 25
