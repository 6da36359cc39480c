import math
import random

import pytest
import sacrebleu

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.merging import Inputs, merged
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from scripts.reliability.fuzz import fuzz

EXPECTED = [["ein hund", "der hund"], [""], ["läuft"]]
MOSES = """\
0 ||| ein hund  ||| LM0= -4 ||| -1
0 ||| der |0-0| hund |1-1|  ||| LM0= -5 ||| -2

1 |||  ||| LM0= -1 ||| -1
2||| läuft ||| lm: -3 ||| -1.5
"""
FAIRSEQ = """\
2027-01-01 | INFO | fairseq_cli.generate | loading
S-2\truns
H-2\t-0.5\t▁l <0xC3> <0xA4> uft
S-0\ta dog
T-0\tein hund
H-0\t-1e-05\t▁ein ▁hu nd
H-0\t-0.9\t▁der ▁hund
S-1\t
H-1\t-3.0\t
Generate test with beam=2: BLEU4 = 1.00
"""
NEMATUS = (
    "0 ||| der hund ||| 0.5 0.4\n0 ||| ein hu@@ nd ||| 0.6 0.1\n1 |||  ||| 1\n2 ||| läuft ||| 1"
)
MARIAN = "[2027-01-01] Loading model\n" + "".join(
    f"{i} ||| {text} ||| 0-0 1-1 ||| WordScores= -1 -2 ||| F0= -3 ||| -{rank}\n[2027] Best\n"
    for i, texts in enumerate(EXPECTED)
    for rank, text in enumerate(texts)
)
BPE = "H-0\t-1\tein hu@@ nd\nH-0\t-2\tder hund\nH-1\t-1\nH-2\t-1\tläu@@ ft\n"
SORTED = "H-0\t-2\tder hund\nH-0\t-1\tein hund\nH-1\t-1\t\nH-2\t-1\tläuft\n"
DETOKENISED = "".join(
    f"H-{i}\t-1\tpieces\nD-{i}\t-1\t{text}\n" for i, texts in enumerate(EXPECTED) for text in texts
)


def texts(*shards):
    return [[entry.text for entry in found.entries] for found in read_nbest(*shards)]


def merge(*paths, top=None, **more):
    return list(merged(Inputs([[path] for path in paths], [top] * len(paths), **more)))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text", [MOSES, FAIRSEQ, BPE, DETOKENISED, NEMATUS, MARIAN, SORTED, SORTED.replace("H-", "D-")]
)
def test_every_form_gives_plain_candidates_in_order(saved, text):
    assert texts(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no candidates"),
        (MOSES.replace("2|||", "3|||"), "list:5: sentence 3 comes where sentence 2 is due"),
        (MOSES + MOSES, "list:6: sentence 0 comes where"),
        (MOSES + "2 ||| läu", "list:6: has 2 fields"),
        ("0 ||| good ||| -0.5\n0 ||| bad ||| 9\n", "list:2: expected"),
        ("".join(f"0 ||| a ||| f= 1 ||| -4.{i}\n" for i in range(1, 9))[:-2], "list:8: the last"),
        ("0: H-0\t-1\ta\n", "list:1: .* is from fairseq's output, but altered"),
        ("H-0\t-1\ta\nH-0\t-2\tb\nP-0\t-2\nP-0\t-1\n", "list:3: this P- line"),
        (MOSES + "2", "list:6: has 1 fields"),
        (MOSES + "2 ||| a ||| f= 1 ||| nan", "list:6: expected"),
        ("0 ||| a ||| b ||| f= 1 ||| 1", "list:1: expected"),
        ("H-0\t-1\ta\nP-0\t-1\nH-0\t-2\tb", "list:3: sentence 0 lacks a D- or P- line"),
        ("2027 | INFO | fairseq_cli.generate | loading\n", "list:1: .* is from a log"),
        (MOSES + "2 ||| läuft ||| lm: -", "list:6: has 3 fields"),
        ("1 ||| a ||| f= 1 ||| 0\n", "sentence 1 comes where sentence 0 is due"),
        (FAIRSEQ.replace("H-1\t-3.0\t\n", ""), "no translation of 1 sentences, first 1"),
        (FAIRSEQ + FAIRSEQ, "list:14: sentence 0 comes a second time"),
        ("H-0\tein hund\n", "list:1: .* with no score"),
        ("H-0\t-1\ta\nH-1\tein hund\n", "list:2: expected a score"),
        ("H-999999999999\t-1\ta\n", "first 0, 1, 2, 3, 4"),
    ],
)
def test_a_faulty_list_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        list(read_nbest(saved(text)))


def test_lists_merge_by_sentence_and_a_duplicate_keeps_each_systems_entry(saved):
    other = saved(BPE.replace("ein hu", "kein hu"), "other")
    first = merge(saved(MOSES), other)[0]
    assert first.texts == ["ein hund", "der hund", "kein hund"]
    assert [entries[1].score for entries in first.systems] == [-2, -2 * math.log(2)]
    assert merge(saved(MOSES), other, top=1)[0].texts == ["ein hund", "kein hund"]
    with pytest.raises(InputError, match=r"short has 1 sentences but .*other has 3"):
        merge(other, saved("H-0\t-1\ta\n", "short"))


def test_plain_text_is_a_one_best_list(saved):
    assert texts(saved("ein hund\n\nH-Milch ||| a")) == [["ein hund"], [""], ["H-Milch ||| a"]]


def test_plain_lines_are_grouped_as_the_caller_says(saved):
    first, second = read_nbest(saved("a\nb\nc\nd\n"), per_sentence=2)
    assert (first.entries, second.format) == ([("a", 0, ""), ("b", -1, "")], "plain")
    with pytest.raises(InputError, match="3 lines, which is no multiple of --per-sentence 2"):
        list(read_nbest(saved("a\nb\nc\n"), per_sentence=2))


def test_escapes_are_kept_unless_asked(saved):
    path = saved("0 ||| &apos;s &#124; &amp;lt; &copy; ||| f= 1 ||| 1")
    assert merge(path)[0].texts == ["&apos;s &#124; &amp;lt; &copy;"]
    assert merge(path, unescape=True)[0].texts == ["'s | &lt; &copy;"]


def test_fairseqs_scores_become_nats(saved):
    (((entry,), _, _),) = read_nbest(saved("H-0\t-1.5\ta\nP-0\t-1 -2\n"))
    assert entry.score == pytest.approx(-1.5 * math.log(2))
    assert parse_features(entry.features) == pytest.approx({"total": -3 * math.log(2), "tokens": 2})


def test_features_in_old_new_and_sparse_syntax():
    expected = {"d": 0, "d.2": -1, "LM0": -4, "d.3": 5, "x_y": 1}
    assert parse_features("d: 0 -1 LM0= -4 d: 5 x_y=1") == expected


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_shards_of_any_text_come_back_in_order(saved, seed):
    draws = random.Random(seed)
    words = ["a", "|||", "H-1", "ü\u2028x", "t\tab", "&amp;", "0"]
    expected = [
        [" ".join(draws.choices(words, k=draws.randrange(4))) for _ in range(draws.randint(1, 3))]
        for _ in range(12)
    ]
    blocks = [
        f"S-{i}\tx\nW-{i}\t0.1\tseconds\n" + "".join(f"H-{i}\t-1\t{t}\nP-{i}\t-1\n" for t in nbest)
        for i, nbest in enumerate(expected)
    ]
    draws.shuffle(blocks)
    assert texts(*(saved("".join(blocks[k::3]), f"shard{k}") for k in range(3))) == expected


def test_a_list_of_another_source_is_refused(saved):
    assert len(merge(saved(FAIRSEQ), source=saved("A dog!\n\nRuns", "source"))) == 3
    with pytest.raises(InputError, match=r"another file than .*source: 2 of its S- lines"):
        merge(saved(FAIRSEQ), source=saved("runs\n\na dog", "source"))

    lines = ["x" * n for n in random.Random(0).choices(range(1, 50), k=300)]
    moses = saved("".join(f"{i} ||| {line} ||| f= 1 ||| 1\n" for i, line in enumerate(lines)))
    assert len(merge(moses, source=saved("\n".join(lines), "source"))) == 300
    shifted = saved("\n".join(lines[1:] + lines[:1]), "shifted")
    for lists, files in (
        ([], {"source": shifted}),
        ([], {"references": [shifted]}),
        ([shifted], {}),
    ):
        with pytest.raises(InputError, match="or is in another order"):
            merge(moses, *lists, **files)


@pytest.mark.parametrize(
    ("name", "lines", "start", "score", "feature"),
    [
        ("marian.nbest", 500, "Indien und Japan Minister", -1.66407, ("F0", -1.66407)),
        ("marian_align.nbest", 90, "Indien und", -1.66408, ("F0", -1.66408)),
        ("marian_wordscores.nbest", 90, "Indien und", -0.184897, ("F0", -1.66408)),
        ("moses_eq.nbest.gz", 1000, "mr president , we shall be in", -9.26049, ("tm.5", 7.99917)),
        ("moses_new_align.nbest", 5, "beide Versäumnisse ,", -549.862, ("WordPenalty0", -9)),
        ("moses_new_swaeng.nbest.gz", 1948, "ingawa Ayatollah", -317.67, ("LM0", -160.905)),
        ("moses_old.nbest", 300, "this should also", -14.6262, ("lm.2", -40.3647)),
        ("moses_old_segments.nbest", 100, "taming politicians on both sides", -16.9717, ("w", -8)),
        ("nematus.nbest", 500, "wir müssen den Chef", -0.247528422963, ("cost", 0.247528422963)),
    ],
)
def test_other_peoples_lists(real_data, name, lines, start, score, feature):
    found = read_nbest(real_data / "nbest/formats" / name)
    first, *rest = (entry for sentence in found for entry in sentence.entries)
    assert (1 + len(rest), first.score) == (lines, score)
    assert first.text.startswith(start)
    assert feature in parse_features(first.features).items()
    assert all(parse_features(entry.features) and "|" not in entry.text for entry in rest)


def test_an_excerpt_of_fairseqs_output_is_refused_with_its_gaps(real_data):
    with pytest.raises(InputError, match=r"has no translation of [\d,]+ sentences, first 0, 1"):
        texts(real_data / "nbest/formats/fairseq_generate_deen.txt")


@pytest.mark.parametrize(
    ("name", "reference", "bleu"),
    [
        ("multi30k/val.moses.100best.gz", "multi30k/tok/val.lc.norm.tok.de", 37.29),
        ("multi30k/val.fairseq.12best.gz", "multi30k/tok/val.lc.norm.tok.de", 38.61),
        ("enja/dev.moses.100best.gz", "enja/dev.ja", 29.48),
    ],
)
def test_real_lists_have_their_systems_bleu(real_data, name, reference, bleu):
    best = [candidates[0] for candidates in texts(real_data / "nbest" / name)]
    references = [list(read_lines(real_data / reference))]
    score = sacrebleu.corpus_bleu(best, references, tokenize="none", force=True).score
    assert score == pytest.approx(bleu, abs=0.006)


@pytest.mark.parametrize("seed", range(10))
def test_a_moses_list_of_any_text_comes_back_as_it_was_written(saved, seed):
    draws = random.Random(seed)
    words = ["a", "|", "H-1", "ü\u2028x", "c\rr", "t\tab", "&amp;", "0", "f="]
    expected = [
        [" ".join(draws.choices(words, k=draws.randrange(4))) for _ in range(draws.randint(1, 3))]
        for _ in range(12)
    ]
    ending = draws.choice(["\n", "\r\n", "\n\n"])
    lines = (
        f"{i} ||| {t} ||| f= 1 ||| {-k}" for i, n in enumerate(expected) for k, t in enumerate(n)
    )
    assert texts(saved(ending.join(lines))) == expected


def test_a_damaged_list_is_read_or_refused_by_name(tmp_path):
    assert fuzz(tmp_path / "input", range(1000)).keys() == {"read", "refused"}
