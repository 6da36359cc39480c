"""`mmvnmt ambiguate`, on corpora so small that every right answer can be listed."""

import gzip
import re
from collections import Counter

import pytest

from fairseq_mmvnmt.ambiguity.pairs import ambiguate
from fairseq_mmvnmt.ambiguity.table import read_table
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.moses import tokenize_like_multi30k
from tests.helpers import ROOT, mmvnmt, write

TABLE = """
languages = ["en", "fr"]
only_at_start = true

[readings.masculine]
source = ["a man", "the man"]
target = ["un homme", "l'homme"]
shown_by = ["men"]
cues = ["his"]

[readings.feminine]
source = ["a woman", "a little girl"]
target = ["une femme", "une fillette"]
cues = ["her"]
unless_target = [", toute"]

[frames]
"the {}" = ["le {}", "la {}"]
"a {}" = ["un {}", "une {}"]
"a female {}" = ["", "une {}"]

[respell]
source = {'^a (?=[aeiou])' = "an "}
target = {'^l[ea] (?=[aeiou])' = "l'"}

[words]
actor = ["acteur", "actrice"]
"""
CORPUS = [
    ("The man is seated.", "L'homme est assis.", "m1"),
    ("A man folds his map.", "Un homme plie sa carte.", ""),
    ("Two men row.", "Deux hommes rament.", "m2"),
    ("A little girl is seated.", "Une fillette est assise.", "f1"),
    ("A woman, all alone, sews.", "Une femme, toute seule, coud.", "f2"),
    ("A man greets a woman.", "Un homme salue une femme.", "both"),
    ("A man greets her.", "Un homme la salue.", ""),
    ("A man waits.", "Un homme attend.", "f2"),  # whose captions disagree
    ("A man-made lake.", "Un homme a fait ce lac.", ""),
    ("Rain soaks a woman.", "La pluie trempe une femme.", "f3"),
    ("A dog shakes his head.", "Un chien secoue la tête.", "dog"),
    ("", "", ""),
]
MEN, WOMEN = {"m1", "m2"}, {"f1", "f3"}
# Every new pair, and the images that it may come with.
EXPECTED = {
    ("The actor is seated.", "L'acteur est assis."): {""},  # the longer half
    ("An actor is seated.", "Un acteur est assis."): {""},
    ("The actor waits.", "L'acteur attend."): MEN | {""},
    ("An actor waits.", "Un acteur attend."): MEN | {""},
    ("The actor is seated.", "L'actrice est assise."): WOMEN | {""},
    ("An actor is seated.", "Une actrice est assise."): WOMEN | {""},
    ("The actor folds his map.", "L'acteur plie sa carte."): WOMEN | {""},
    ("An actor folds his map.", "Un acteur plie sa carte."): WOMEN | {""},
    ("A female actor is seated.", "Une actrice est assise."): MEN | {""},
}


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "table.toml", [TABLE])


@pytest.fixture
def run(table, tmp_path):
    for ending, lines in zip(("en", "fr", "images"), zip(*CORPUS, strict=True), strict=True):
        write(tmp_path / f"train.{ending}", lines)
    (tmp_path / "photos").mkdir()
    for name in MEN | WOMEN | {"f2", "both", "dog"}:
        (tmp_path / "photos" / name).touch()

    def run(options="", output="new"):
        return mmvnmt(
            f"ambiguate {table} --train {tmp_path}/train --images {tmp_path}/train.images "
            f"--root {tmp_path}/photos -o {tmp_path}/{output} --pairs 2000 {options}"
        )

    return run


def written(folder, prefix="new"):
    files = (folder / f"{prefix}.{ending}" for ending in ("en", "fr", "images"))
    return list(zip(*(file.read_text("utf-8").splitlines() for file in files), strict=True))


def new_pairs(pairs, corpus):
    found = {}
    for source, target, image in pairs:
        if (source, target) not in {pair[:2] for pair in corpus}:
            found.setdefault((source, target), set()).add(image)
    return found


def test_the_image_agrees_with_an_open_source_and_contradicts_a_stating_one(run, tmp_path):
    assert run() == 0
    pairs = written(tmp_path)
    assert len(pairs) == 2000
    assert new_pairs(pairs, CORPUS) == EXPECTED
    kept = Counter(image in WOMEN for source, _, image in pairs if source == "Two men row.")
    assert kept[True] > kept[False]
    assert any(source.startswith("A dog") for source, _, _ in pairs)


def test_readings_are_even_with_an_image_and_as_in_the_corpus_without(run, tmp_path):
    run()
    open_pairs = [p for p in written(tmp_path) if re.match(r"\w+ actor (is|waits)", p[0])]
    for has_image, share in ((True, 1 / 2), (False, 1 / 4)):
        feminine = ["actrice" in p[1] for p in open_pairs if bool(p[2]) == has_image]
        assert sum(feminine) / len(feminine) == pytest.approx(share, abs=0.06)


def test_tokenised_text_gives_the_same_pairs_in_its_own_form(table):
    sources, targets, images = zip(*CORPUS, strict=True)

    def tokenised(sources, targets):
        return [*tokenize_like_multi30k(sources, "en")], [*tokenize_like_multi30k(targets, "fr")]

    raw = ambiguate(read_table(table), sources, targets, images, 100)
    pairs = ambiguate(read_table(table), *tokenised(sources, targets), images, 100)
    *raw_sides, raw_images = zip(*raw, strict=True)
    assert pairs == list(zip(*tokenised(*raw_sides), raw_images, strict=True))
    assert any(pair.target.startswith("l&apos; actrice") for pair in pairs)


def test_three_senses_inside_a_sentence_of_a_language_without_spaces(tmp_path):
    senses = {"alder": "ハンノキ", "birch": "シラカバ", "cedar": "スギ"}
    lines = ['languages = ["en", "ja"]', "[words]", f"tree = {list(senses.values())}"]
    for name, word in senses.items():
        lines += [f"[readings.{name}]", f"source = ['{name}']", f"target = ['{word}']"]
    corpus = [(f"I felled the {e}.", f"私は{j}を切り倒しました。", e) for e, j in senses.items()]
    pairs = ambiguate(read_table(write(tmp_path / "t", lines)), *zip(*corpus, strict=True), 200)
    assert new_pairs(pairs, corpus) == {("I felled the tree.", j): {e, ""} for _, j, e in corpus}


def test_the_seed_alone_decides_and_saved_forms_do_not(run, table, tmp_path):
    run()
    run("--seed 2", "other")
    for path in (table, tmp_path / "train.en", tmp_path / "train.images"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "train.fr.gz").write_bytes(gzip.compress((tmp_path / "train.fr").read_bytes()))
    (tmp_path / "train.fr").unlink()
    run(output="again")
    assert written(tmp_path) == written(tmp_path, "again") != written(tmp_path, "other")


def test_an_image_that_is_not_at_hand_is_never_named(run, tmp_path, capsys):
    (tmp_path / "photos/f1").unlink()
    run()
    assert {image for _, _, image in written(tmp_path)} == MEN | {"f3", ""}
    (tmp_path / "photos/f3").unlink()
    assert run(output="none") == 1
    assert "[readings.feminine] has an image" in capsys.readouterr().err
    assert not list(tmp_path.glob("none*"))


def test_nothing_is_replaced_unasked_and_the_input_never(run, tmp_path):
    write(tmp_path / "new.images", ["mine"])
    assert run() == 1
    assert [path.name for path in tmp_path.glob("new*")] == ["new.images"]
    assert run("--overwrite", "train") == 1
    assert written(tmp_path, "train") == CORPUS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[words]", "[words", "is not TOML.*line 26"),
        ("only_at_start", "version = 2\nonly_at_start", "format version 2"),
        ("cues", "cue", r"\[readings.masculine\] has 'cue'"),
        ('["his"]', '"his"', "cues in .* must be a list"),
        ('["en", "fr"]', '["en"]', "languages must name"),
        (', "actrice"', "", "'actor' in .*masculine, feminine"),
        ('"actrice"', '""', "a translation in every reading"),
        ('"le {}"', '"le"', "'the {}' in .* needs one {}"),
        ("^l[ea]", "^l(ea", r"\[respell.target\] cannot be used"),
        ('"une femme", "une fillette"', '"eine Frau"', "no pair begins with .* 'eine Frau'"),
    ],
)
def test_a_faulty_table_is_named_with_its_fault(tmp_path, old, new, message):
    path = write(tmp_path / "faulty.toml", [TABLE.replace(old, new, 1)])
    with pytest.raises(InputError, match=f"faulty.toml.*{message}"):
        ambiguate(read_table(path), *zip(*CORPUS, strict=True))


def test_only_a_sentence_with_no_agreeing_word_serves_the_other_reading():
    corpus = [
        ("A man hums a long tune.", "Ein Mann summt eine lange Weise.", "m"),
        ("A man who sits hums.", "Ein Mann, der sitzt, summt.", "m"),
        ("A woman who sits hums.", "Eine Frau, die sitzt, summt.", "f"),
    ]
    table = read_table(ROOT / "examples/ambiguity/en-de.toml")
    pairs = ambiguate(table, *zip(*corpus, strict=True), 500)
    seen = {(target.split()[0] in ("Eine", "Die"), target.split()[-2]) for _, target, _ in pairs}
    assert {(True, "lange"), (False, "lange")} <= seen
    for _, target, image in pairs:
        feminine = target.startswith(("Eine ", "Die "))
        assert (", der " if feminine else ", die ") not in target
        if feminine and "lange" in target:
            assert image == "f"


def test_the_german_table_leaves_a_neuter_pronoun_with_its_noun():
    corpus = [
        ("A little girl hums.", "Ein kleines Mädchen summt.", "f"),
        ("A girl who is tired yawns.", "Ein Mädchen, das müde ist, gähnt.", "f"),
        ("A girl ties her shoe.", "Ein Mädchen bindet seinen Schuh.", "f"),
        ("A boy hums.", "Ein Junge summt.", "m"),
    ]
    table = read_table(ROOT / "examples/ambiguity/en-de.toml")
    found = new_pairs(ambiguate(table, *zip(*corpus, strict=True), 300), corpus)
    masculine = r"(Ein|Der|Ein junger|Ein männlicher) \w+(?<!in)"
    shape = rf"({masculine}|(Eine|Die|Eine junge) \w+(in|frau|schwester)) summt."
    assert len(found) > 100
    assert [target for _, target in found if not re.fullmatch(shape, target)] == []


@pytest.mark.parametrize("language", ["de", "fr"])
def test_the_example_tables_fit_multi30k(real_data, language, tmp_path):
    corpus = real_data / "multi30k"
    status = mmvnmt(
        f"ambiguate {ROOT}/examples/ambiguity/en-{language}.toml --train {corpus}/raw/train "
        f"--images {corpus}/image_splits/train.txt --root {corpus}/images -o {tmp_path}/new"
    )
    assert status == 0
    assert len({*(tmp_path / f"new.{language}").read_text("utf-8").splitlines()}) > 27_000
