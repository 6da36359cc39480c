"""Each toolkit's output, spelt as its own writer spells it."""

import gzip
import json
import math
import random

import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.entries import without_subwords
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import mmvnmt

WORDS = ["ein", "Bär", "INFO:", "S-1", "12", "-3.5", "{0}", '"ja"', "[1]", "|", "犬", "<b>"]
LOG = "[2027-01-01 12:00:00,123 INFO] Translating shard 0."


def each(line):
    """A writer of one line for each candidate."""
    return lambda lists: [line(n, t, s) for n, found in enumerate(lists) for t, s in found]


def sockeye_json(lists):
    for number, found in enumerate(lists, 1):
        record = {"sentence_id": number, "translation": found[0][0], "score": -found[0][1]}
        if len(found) > 1:
            record |= {"translations": [t for t, _ in found], "scores": [[-s] for _, s in found]}
        yield json.dumps({"text": "the source", **record}, sort_keys=True)


def pipeline(lists):
    return [json.dumps([{"translation_text": t, "score": s} for t, s in found]) for found in lists]


def marian(alignment):
    return each(lambda n, t, s: f"{n} ||| {t} ||| {alignment} ||| F0= {s} ||| {s}")


# The format's name, whether it says where a sentence ends, and its writer.
WRITERS = {
    "ours": ("mmvnmt", True, each(lambda n, t, s: f"{n}\t{s:.4f}\t{t}")),
    "sockeye": ("sockeye", False, each(lambda n, t, s: f"{-s:.6f}\t{t}")),
    "cut from fairseq": ("sockeye", False, each(lambda n, t, s: f"{s}\t{t}")),
    "sockeye json": ("sockeye-json", True, sockeye_json),
    "opennmt-py": ("opennmt", False, each(lambda n, t, s: f"{t}\t{s}")),
    "aligned opennmt": ("opennmt", False, each(lambda n, t, s: f"{t} ||| 0-0 1-1\t{s}")),
    "ctranslate2": ("ctranslate2", False, each(lambda n, t, s: f"{s:g} ||| {t}")),
    "opennmt-tf": (
        "ctranslate2",
        False,
        each(lambda n, t, s: f"{s:f} ||| {t} ||| -0.1 -0.2 ||| 0.4 0.6 ; 1.0 0.0"),
    ),
    "nmtpytorch": ("nmtpytorch", True, each(lambda n, t, s: f"{n} ||| {t} ||| {s:.5f}")),
    "nematus": ("nematus", True, each(lambda n, t, s: f"{n} ||| {t} ||| {-s}")),
    "soft marian": ("marian", True, marian("0.99,1e-05,0.01 0.5,0.25,0.25")),
    "one source word": ("marian", True, marian("1")),
    "pipeline": ("json", True, pipeline),
    "records": ("json", False, each(lambda n, t, s: json.dumps({"hyp": t, "score": s}))),
    "ids": ("json", True, each(lambda n, t, s: json.dumps({"id": n + 1, "mt": t, "score": s}))),
}


def drawn(seed, per_sentence, sentences=12):
    draws = random.Random(seed)

    def sentence():
        scores = sorted(draws.sample(range(1, 9999), per_sentence))
        return [(" ".join(draws.choices(WORDS, k=draws.randrange(5))), -s / 1000) for s in scores]

    return [sentence() for _ in range(sentences)]


@pytest.fixture
def read(tmp_path):
    def read(lines, ending="\n", **options):
        (tmp_path / "list").write_bytes(ending.join(lines).encode())
        return list(read_nbest(tmp_path / "list", **options))

    return read


def texts(lists):
    return [[entry.text for entry in found.entries] for found in lists]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("per_sentence", [1, 3])
def test_any_text_and_its_score_come_back_through_logs_and_empty_lines(read, writer, per_sentence):
    format, numbered, write = WRITERS[writer]
    options = {} if numbered or per_sentence == 1 else {"per_sentence": per_sentence}
    for seed, ending in enumerate(["\n", "\r\n", "\n\n", f"\n{LOG}\n"]):
        expected = drawn(seed, per_sentence)
        found = read([LOG, *write(expected)], ending, **options)
        assert [[entry[:2] for entry in one.entries] for one in found] == expected
        assert {one.format for one in found} == {format}


@pytest.mark.parametrize("writer", WRITERS)
def test_evaluate_scores_the_translations_alone(writer, tmp_path, capsys):
    lines = ["der Bär schläft im Wald", "", "zwei Füchse laufen über das Feld"]
    (tmp_path / "ref").write_text("\n".join(lines), encoding="utf-8")
    with gzip.open(tmp_path / "out.gz", "wt", encoding="utf-8-sig") as file:
        file.write("\n".join(WRITERS[writer][2]([[(line, -0.625)] for line in lines])))
    assert mmvnmt(f"evaluate -r {tmp_path}/ref {tmp_path}/out.gz") == 0
    assert capsys.readouterr().out.count("100.0") >= 2  # BLEU and chrF


@pytest.mark.parametrize("writer", [name for name, facts in WRITERS.items() if not facts[1]])
def test_scores_that_fall_in_runs_name_the_option(read, writer):
    lines = WRITERS[writer][2](drawn(0, 4))
    for wrong in (None, 3):
        with pytest.raises(InputError, match=r"list:5: .* pass --per-sentence 4"):
            read(lines, per_sentence=wrong)
    with pytest.raises(InputError, match="47 lines, which is no multiple"):
        read(lines[:-1], per_sentence=4)


def test_one_best_scores_are_not_taken_for_runs(read):
    for seed in range(300):
        assert read(WRITERS["sockeye"][2]([*drawn(seed, 1, 2 + seed % 20), [("a", -1.125)]]))


def test_a_list_of_empty_translations_is_not_read_as_its_numbers(read):
    assert texts(read(["0\t-0.3125\t", "1\t-0.5000\t"])) == [[""], [""]]


def test_sockeyes_empty_sentence_has_the_lowest_score(read):
    empty = '{"score": -Infinity, "sentence_id": 1, "translation": ""}'
    for lines in (["-inf\t", "0.125000\ta"], [empty]):
        assert read(lines)[0].entries == [("", -math.inf, "")]


@pytest.mark.parametrize(
    "line",
    [
        "<pad> Ein Bär, 3.5%</s><pad> <pad>",
        "</s><s>Ein Bär, 3.5%</s>",
        "</s>deu_Latn Ein Bär, 3.5%</s>",
        "</s> __de__ Ein Bär, 3.5%</s>",
        "deu_Latn Ein Bär, 3.5%",
        "de_DE ▁Ein ▁B är , ▁3.5% </s>",
        "[CLS] Ein Bär, 3.5% [SEP] [PAD]",
        "Ein Bär, 3.5%<|im_end|><|endoftext|>",
        "Ein B￭ är ￭, 3 ￭.￭ 5 ￭ %",
        "｟mrk_case_modifier_C｠ ein "
        "｟mrk_begin_case_region_U｠ b￭ ｟mrk_end_case_region_U｠ är, 3.5%",
        "Ein Bär, 3.5% ||| 0-0 1-1",
        "0.125\t Ein Bär, 3.5% \t",
        "Ein Bär, 3.5% ||| 0.1,0.9 0.8,0.2 ||| WordScores= -0.5 -1",
        '{"translation_text": "<pad> Ein B\\u00e4r,\\n3.5%</s>"}',
        '[[{"generated_text": "Ein Bär, 3.5%"}]]',
        '{"prompt": "a", "predict": "Ein Bär, 3.5%", "label": "b"}',
        '{"translation": "a reference", "prediction": "Ein Bär, 3.5%"}',
        '{"id": 17, "src": "a", "text": "Ein Bär, 3.5%"}',
        '"Ein B\\u00e4r, 3.5%"',
    ],
)
def test_what_a_decoder_leaves_around_the_text_is_removed(read, line):
    assert texts(read([line] * 2)) == [["Ein Bär, 3.5%"]] * 2


@pytest.mark.parametrize("text", ["<s>alt</s> neu", "neu <s>alt</s>", "<unk> a", "a <pad> b"])
def test_tags_within_a_sentence_stay(text):
    assert without_subwords(text) == text


@pytest.mark.parametrize(
    "lines",
    [
        ["INFO: Die Akte ist gespeichert.", "WARNING: kein Platz", "ERROR: 3"],
        ["S-1", "H-2", "D-3 ist ein Formular", "H-1 2019 war gut", "P-51"],
        ["S-1\tFormular", "ja", "nein"],
        ["1. Öffnen", "2. Lesen", "3. Schließen"],
        ["1.\tÖffnen", "2.\tLesen", "•\tSchließen"],
        ["12", "2.1\tUmfang", "1.000 Leute", "2.500 Euro", "-3.5 Grad", "Summe\t1.000"],
        ["0.125 ist ein Achtel"],
        ["{0} Akten", "{name}: fertig", "[Musik]", "[1] Siehe oben"],
        ['"Ja."', '"Nein."', '"Doch: sofort!"'],
        ["2027-01-01 12:00:00 beginnt das Fest", "Traceback (englisch) heißt Rückverfolgung"],
        ["Start | Hilfe | Info", "Start | Suche", "a ||| b"],
    ],
)
def test_text_that_only_begins_like_something_else_is_text(read, lines):
    assert texts(read(lines)) == [[line] for line in lines]


@pytest.mark.parametrize(
    "log",
    [
        LOG,
        "2027-01-01 12:00:00 | INFO | fairseq.tasks | loaded",
        "2027-01-01 12:00:00,123 - INFO - joeynmt.prediction - Predicting",
        "01/02/2027 12:00:00 - WARNING - __main__ - Process rank: 0",
        "[2027-01-01 12:00:00] Total time: 1.2s wall",
        "[INFO:sockeye.translate] Translating...",
        "[INFO|trainer.py:12] 2027-01-01 >> Done",
        "INFO:root:done",
        "INFO: Translated 80 sents",
        "PRED AVG SCORE: -0.5, PRED PPL: 1.6",
        "\r 50%|█████     | 1/2 [00:01<00:01]",
        "Traceback (most recent call last):",
    ],
)
def test_a_log_line_anywhere_in_plain_text_is_named(read, log):
    with pytest.raises(InputError, match=r"list:10002: .* is from a log"):
        read(["ein satz"] * 10_001 + [log, "noch einer"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["-0.3125 ein bär", "-1.5000 ein fuchs"], "1: .* has a score beside"),
        (["ein bär (-0.312)", "ein fuchs (-1.500)"], "1: .* has a score beside"),
        (["0,-0.3125,ein bär", "1,-1.5000,ein fuchs"], "1: .* has a score beside"),
        (["-0,3125\tein bär", "-1,5000\tein fuchs"], "1: .* has a score beside"),
        (["0.312500", "1.500000"], "1: .* has a score beside"),
        (["a", "b", "c\t-0.3125"], "3: .* has a score beside"),
        (["0 ; a ; LM0= -4 ; -1"], "1: .* has lost its"),
        (["0\ta\tLM0= -4\t-1", "1\tb\tLM0= -4\t-2"], "1: .* has a column of numbers|lost its"),
        (["0 ||| a ||| f= 1 ||| -1", "0 | b | f= 1 | -2"], "2: has 1 fields"),
        (["0\tein bär", "1\tein fuchs"], "1: .* has a column of numbers"),
        (["0.125\ta bear\tein bär"] * 3, "1: .* has columns"),
        (["0.125\ta", "0.250\tb", "c"], "3: expected 'score<tab>text'"),
        (["0\t-0.5\ta", "2\t-0.5\tb"], "2: sentence 2 comes where sentence 1 is due"),
        ([f"0 ||| a ||| 0.{9 - i}" for i in range(9)], "9: .* put the best candidate last"),
        (["S-0 a bear", "H-0 -0.5 ein bär"], "2: .* but altered"),
        (["[{'translation_text': 'a'}]"], "1: .* is JSON or a Python value"),
        (['["ein", "bär"]'], "1: .* is JSON or a Python value"),
        (json.dumps([{"hyp": "a"}], indent=2).split("\n"), "1: .* is JSON"),
        (json.dumps(["a", "b", "c"], indent=2).split("\n"), "1: .* is JSON"),
        (['[{"hyp": "a"}, {"hyp": "b"}]'], "1: the file is one JSON array"),
        (['{"hyp": "a"}', '{"hyp": "b'], "2: is not a whole JSON value"),
        (['{"hyp": "a", "prediction": "b"}'], "1: it is unclear which key"),
        (['{"output": "a", "answer": "b"}'], "1: it is unclear which key"),
        (['{"translation": {"en": "a", "de": "b"}}'], "1: expected a translation"),
        (['{"hyp": "\\ud800"}'], "1: expected a translation"),
        (['{"hyp": "a", "score": NaN}'], "1: expected a score"),
        ([f'{{"id": {i}, "hyp": "a"}}' for i in (0, 2, 1)], "2: sentence 2 comes where"),
        (['{"hyp": "a", "score": -1}', '{"hyp": "b"}'], "2: some candidates .* have none"),
        (['"ein bär"'] * 5, "1: .* is in quotes"),
        (['<seg id="1">a</seg>', '<seg id="2">b</seg>'], "1: .* SGML"),
    ],
)
def test_what_still_looks_like_scores_or_json_is_refused_by_name(read, lines, message):
    with pytest.raises(InputError, match=f"list:{message}"):
        read(lines)


def test_real_text_is_text(real_data):
    patterns = ["multi30k/raw/*", "enja/*.ja", "enja/*.en", "ambiguous/*/*.??"]
    paths = [path for pattern in patterns for path in real_data.glob(pattern) if path.is_file()]
    assert len(paths) > 10
    for path in paths:
        for line, found in zip(read_lines(path), read_nbest(path), strict=True):
            assert found.entries[0].text == line or "@@" in line
