import pytest
import sacrebleu

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest import merge_nbest, read_nbest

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
P-2\t-0.5 -0.5
S-0\ta dog
T-0\tein hund
H-0\t-1e-05\t▁ein ▁hu nd
H-0\t-0.9\t▁der ▁hund
S-1\t
H-1\t-3.0\t
Generate test with beam=2: BLEU4 = 1.00
"""
BPE = "H-0\t-1\tein hu@@ nd\nH-0\t-2\tder hund\nH-1\t-1\nH-2\t-1\tläu@@ ft\n"
DETOKENISED = "".join(
    f"H-{i}\t-1\tpieces\nD-{i}\t-1\t{text}\n" for i, texts in enumerate(EXPECTED) for text in texts
)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize("text", [MOSES, FAIRSEQ, BPE, DETOKENISED])
def test_every_form_gives_plain_candidates_in_order(saved, text):
    assert list(read_nbest(saved(text))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no candidates"),
        (MOSES.replace("2|||", "3|||"), "list:5: sentence 3 comes where sentence 2 is due"),
        (MOSES + MOSES, "list:6: sentence 0 comes where"),
        (MOSES + "2 ||| läu", "list:6: expected"),
        (MOSES + "2 ||| läuft ||| lm: -", "list:6: has 3 fields"),
        ("1 ||| a ||| f ||| 0\n", "sentence 1 comes where sentence 0 is due"),
        (FAIRSEQ.replace("H-1\t-3.0\t\n", ""), "no translation of 1 sentences, first 1"),
        (FAIRSEQ + FAIRSEQ, "list:13: sentence 2 comes a second time"),
        ("H-0\tein hund\n", "list:1: expected a score"),
        ("H-999999999999\t-1\ta\n", "first 0, 1, 2, 3, 4"),
    ],
)
def test_a_faulty_list_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        list(read_nbest(saved(text)))


def test_lists_merge_by_sentence_without_duplicates(saved):
    other = saved(BPE.replace("ein hu", "kein hu"), "other")
    assert next(merge_nbest([saved(MOSES), other])) == ["ein hund", "der hund", "kein hund"]
    assert next(merge_nbest([saved(MOSES), other], top=1)) == ["ein hund", "kein hund"]
    with pytest.raises(InputError, match="short ends after 1 sentences"):
        list(merge_nbest([other, saved("H-0\t-1\ta\n", "short")]))


@pytest.mark.parametrize(
    ("name", "reference", "bleu"),
    [
        ("multi30k/val.moses.100best.gz", "multi30k/tok/val.lc.norm.tok.de", 37.29),
        ("multi30k/val.fairseq.12best.gz", "multi30k/tok/val.lc.norm.tok.de", 38.61),
        ("enja/dev.moses.100best.gz", "enja/dev.ja", 29.48),
    ],
)
def test_real_lists_have_their_systems_bleu(real_data, name, reference, bleu):
    best = [candidates[0] for candidates in read_nbest(real_data / "nbest" / name)]
    references = [list(read_lines(real_data / reference))]
    score = sacrebleu.corpus_bleu(best, references, tokenize="none", force=True).score
    assert score == pytest.approx(bleu, abs=0.006)
