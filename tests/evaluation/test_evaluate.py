import gzip
import html
import json
import re
import statistics
import subprocess
import unicodedata

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from fairseq_mmvnmt.text.training_log import read_validations
from tests.helpers import command, mmvnmt, noisy_translations, write


@pytest.fixture
def evaluate(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        status = mmvnmt(f"evaluate --json {arguments}")
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


@pytest.mark.parametrize(("stop", "tokenize"), [(" .", "none"), (".", "13a")])
def test_scores_and_signatures_are_sacrebleus(evaluate, stop, tokenize):
    first, second, output = ([line + stop for line in x] for x in noisy_translations(0, 0.2, 0.3))
    found = evaluate(f"-r {write('a', first)} -r {write('b', second)} {write('out', output)}")
    metrics = sacrebleu.BLEU(tokenize=tokenize), sacrebleu.CHRF(), sacrebleu.TER()
    for name, metric in zip(("BLEU", "chrF", "TER"), metrics, strict=True):
        expected = metric.corpus_score(output, [first, second]).score
        assert found["scores"]["out"][name]["mean"] == pytest.approx(expected)
        assert found["signatures"][name] == str(metric.get_signature())


def test_runs_give_a_mean_and_a_deviation_and_pairs_a_p_value(evaluate):
    reference, *runs = noisy_translations(0, 0.2, 0.24, 0.5, 0.53, 0.55)
    for number, lines in enumerate([reference, *runs]):
        write(str(number), lines)
    found = evaluate("-r 0 1 2 --system poor 3 4 5")
    bleus = [sacrebleu.corpus_bleu(run, [reference], tokenize="none").score for run in runs[2:]]
    score = found["scores"]["poor"]["BLEU"]
    assert score["mean"] == pytest.approx(statistics.mean(bleus))
    assert score["deviation"] == pytest.approx(statistics.stdev(bleus))

    near, far = (pair["differences"]["chrF"] for pair in found["pairs"])
    test = PairedTest([("1", runs[0]), ("2", runs[1])], {"c": sacrebleu.CHRF()}, [reference], "ar")
    assert near["p"] == pytest.approx(test()[1]["chrF2"][1].p_value, abs=0.02)
    assert far["gain"] < 0
    assert far["p"] < 0.01


def test_generates_output_and_a_windows_file_score_as_plain_text(evaluate, tmp_path):
    reference, output = noisy_translations(0, 0.3)
    output[3] = ""
    pieces = [" ".join(f"▁{word}" for word in line.split()) for line in output]
    lines = [f"H-{i}\t-1.0\t{pieces[i]}" for i in np.random.default_rng(0).permutation(len(output))]
    write("generated", ["2027 | INFO | fairseq | loading", *lines])
    (tmp_path / "saved.gz").write_bytes(gzip.compress("\r\n".join(output).encode("utf-8-sig")))
    reference, output = [*reference, ""], [*output, " ", ""]
    found = evaluate(f"-r {write('ref', reference)} {write('plain', output)} generated saved.gz")
    assert found["scores"]["plain"] == found["scores"]["generated"] == found["scores"]["saved.gz"]


@pytest.mark.parametrize(
    ("reference", "output", "message", "override"),
    [
        ("ein hund .", "ein hund.", "is raw but the references are tokenised", "--tokenize 13a"),
        ("Ein Hund.", "ein hund.", "is lower-cased but the references are cased", "--case lower"),
        ("犬 が 走る 。", "犬が走る。", "is without spaces between words", "--tokenize char"),
    ],
)
def test_text_in_two_forms_is_not_scored_unasked(evaluate, reference, output, message, override):
    files = f"-r {write('ref', [reference] * 6)} {write('out', [output] * 6)}"
    assert message in evaluate(files)
    assert evaluate(f"{files} {override}")["scores"]["out"]["chrF"]["mean"] == 100


RAW = ['Ein Hund, der "Rex" heißt, läuft.', "Das ist Anna's Ball."] * 3
RAW_OUTPUT = ["Ein Hund, der „rex“ heißt, rennt.", "Das ist Anna's roter Ball."] * 3
TOKENISED = ["ein hund , der &quot; rex &quot; heißt , läuft .", "das ist anna &apos; s ball ."] * 3
TOKENISED_OUTPUT = [
    "ein hund , der &quot; rex &quot; heißt , rennt .",
    "das ist anna &apos; s roter ball .",
] * 3


@pytest.mark.parametrize(("name", "options"), [("ref.de", ""), ("ref.de.txt", ""), ("r", "-l de")])
def test_raw_text_is_scored_as_it_is_and_in_multi30ks_form(evaluate, name, options):
    found = evaluate(f"-r {write(name, RAW)} {write('out', RAW_OUTPUT)} {options}")["scores"]["out"]
    assert found["BLEU"]["mean"] == pytest.approx(sacrebleu.corpus_bleu(RAW_OUTPUT, [RAW]).score)
    expected = sacrebleu.corpus_bleu(TOKENISED_OUTPUT, [TOKENISED], tokenize="none").score
    assert found["BLEU (lc.norm.tok)"]["mean"] == pytest.approx(expected)
    found = evaluate(f"-r {write(name, TOKENISED)} out {options}")["scores"]["out"]
    assert (found["BLEU"]["mean"], len(found)) == (pytest.approx(expected), 3)


def test_references_from_another_tokeniser_do_not_get_multi30ks_form(evaluate):
    write("ref.en", ["he does n't run , she does ."] * 6), write("out", ["He doesn't run."] * 6)
    write("ref.de", ["ein t - shirt mit „ rex “ ."] * 6)
    assert "is raw but the references are tokenised" in evaluate("-r ref.de out")
    assert "is raw but the references are tokenised" in evaluate("-r ref.en out")


@pytest.mark.parametrize("language", ["de", "en", "fr"])
def test_multi30ks_raw_files_score_as_its_tokenised_ones(evaluate, real_data, language):
    raw = real_data / f"multi30k/raw/test_2016_flickr.{language}.gz"
    tokenised = real_data / f"multi30k/tok/test_2016_flickr.lc.norm.tok.{language}"
    found = evaluate(f"-r {raw} --system same {raw}")["scores"]["same"]
    assert found["BLEU (lc.norm.tok)"]["mean"] == pytest.approx(100)
    found = evaluate(f"-r {tokenised} --system raw {raw}")["scores"]["raw"]
    assert (found["chrF"]["mean"], found["TER"]["mean"]) == (100, 0)


def test_ter_counts_characters_without_spaces_and_is_left_out_of_documents(evaluate):
    write("ref", ["我喜欢小猫"]), write("out", ["我喜欢小狗"]), write("long", ["a b " * 126])
    assert evaluate("-r ref out")["scores"]["out"]["TER"]["mean"] == pytest.approx(20)
    assert list(evaluate("-r long long")["signatures"]) == ["BLEU", "chrF"]


FRENCH = [
    "l&apos; été arrive vite ici .",
    "il dit &quot; déjà &quot; et part .",
    "un thé vert .",
] * 2
SPELLINGS = {
    "escaped": lambda line: line,
    "unescaped": html.unescape,
    "decomposed": lambda line: unicodedata.normalize("NFD", line),
    "oddly spaced": lambda line: " " + line.replace(" ", "  \u00a0"),
}


@pytest.mark.parametrize("theirs", SPELLINGS)
@pytest.mark.parametrize("ours", SPELLINGS)
def test_another_spelling_scores_as_the_references_own_does(evaluate, ours, theirs):
    output = [line.replace("vite", "tôt") for line in FRENCH]
    write("ref", map(SPELLINGS[theirs], FRENCH)), write("out", map(SPELLINGS[ours], output))
    found = evaluate("-r ref out")["scores"]["out"]
    scored = SPELLINGS[theirs if theirs in (ours, "unescaped") else "escaped"]
    for name, metric in (("BLEU", sacrebleu.BLEU(tokenize="none")), ("chrF", sacrebleu.CHRF())):
        expected = metric.corpus_score(list(map(scored, output)), [list(map(scored, FRENCH))])
        assert found[name]["mean"] == pytest.approx(expected.score)


def test_text_without_spaces_gets_its_tokeniser_and_its_words_are_found(evaluate):
    references, output = (
        ["小猫在窗台上睡觉。", "我喜欢小猫。"],
        ["小猫在 椅子 上睡觉。", "我喜欢狗。"],
    )
    write("ref", references), write("out", output), write("nouns", ["小猫，窗台"])
    found = evaluate("-r ref out --words nouns")["scores"]["out"]
    expected = sacrebleu.corpus_bleu(output, [references], tokenize="zh").score
    assert found["BLEU"]["mean"] == pytest.approx(expected)
    assert found["missing words"]["mean"] == pytest.approx(100 * 2 / 3)


def test_japanese_is_scored_by_mecabs_words(evaluate, caplog):
    pytest.importorskip("MeCab"), pytest.importorskip("ipadic")
    reference = ["猫 が 窓辺 で 眠っ て いる 。", "犬 が 公園 を 走っ て いる 。"]
    output = ["猫 が 椅子 で 眠っ て いる 。", "犬 が 公園 を 歩い て いる 。"]
    for name, lines in (("ref", reference), ("out", output), ("nouns", ["窓辺、公園"])):
        write(name, [line.replace(" ", "") for line in lines])
    expected = sacrebleu.corpus_bleu(output, [reference], tokenize="none").score
    found = evaluate("-r ref out --words nouns")["scores"]["out"]
    assert found["BLEU"]["mean"] == pytest.approx(expected)
    assert found["missing words"]["mean"] == 50
    assert mmvnmt("rescore oracle --nbest out --reference ref -o best") == 0
    assert f"BLEU is {expected:.2f}" in caplog.text


def test_output_in_another_order_is_scored_only_on_trust(evaluate):
    reference, output = noisy_translations(0, 0.1)
    files = f"-r {write('ref', reference)} {write('out', output[::-1])}"
    assert "out does not belong with ref, or is in another order" in evaluate(files)
    assert evaluate(f"{files} --trust-order")["scores"]["out"]["BLEU"]["mean"] < 10


def test_several_plain_lines_a_sentence_need_an_option_that_is_named(evaluate):
    write("ref", ["a b", "c"]), write("out", ["a b", "x", "y", "c", "x", "y"])
    assert "pass --per-sentence 3" in evaluate("-r ref out")
    assert evaluate("-r ref out --per-sentence 3")["scores"]["out"]["chrF"]["mean"] == 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("short", "short has 1 sentences but ref has 2"),
        ("ref --compare ref other", "--compare names 'other'"),
        ("--system alone", "takes a name and then its files"),
        ("ref --meteor ref", "--meteor needs --language"),
        ("ref --meteor absent.jar -l de", "no METEOR jar"),
        ("ref --words short", "None of the words"),
        ("--system short ref", "short is a file"),
        ("ref --report x -o x", "must be different files"),
        ("ref --report ref", "ref exists"),
    ],
)
def test_a_mistake_gets_one_message(evaluate, arguments, message):
    write("ref", ["a b", "c"]), write("short", ["x"])
    assert message in evaluate(f"-r ref {arguments}")


def test_missing_words_are_counted_by_hand(evaluate):
    write("ref", ["Frau auf dem Trampolin am Strand .", "hund und hund"])
    write("out", ["frau am strand", "ein hund"])
    found = evaluate(f"-r ref out --words {write('nouns', ['frau', 'trampolin', 'Hund'])}")
    assert found["scores"]["out"]["missing words"]["mean"] == 50  # trampolin and one hund, of four
    found = evaluate("-r ref out --report page.html")
    assert found["scores"]["out"]["missing words"]["mean"] == pytest.approx(100 * 5 / 9)


def test_only_sentences_with_an_image_can_be_scored(evaluate, data):
    lines = (data / "test.de").read_text(encoding="utf-8").splitlines()
    write("out", [line if number % 5 != 4 else "x" for number, line in enumerate(lines)])
    images = f"--images {data}/test.images --image-features {data}/images.h5"
    found = evaluate(f"-r {data}/test.de out {images} --only-with-image")
    assert (found["sentences"], found["scores"]["out"]["chrF"]["mean"]) == (17, 100)


def test_meteor_is_what_the_jar_prints_for_the_files(evaluate, meteor_jar):
    references = ["A man rides a bike.", "Two dogs run on the grass.", "a boy ||| jumps", "Hi"]
    output = ["A man is riding a bicycle.", "Two dogs run on the grass.", "the boy ||| leaps", ""]
    files = [write("out", output), write("ref", references)]
    for name, language, more in (("METEOR", "other", []), ("METEOR -norm", "en", ["-norm"])):
        found = evaluate(f"-r ref out --meteor {meteor_jar} -l {language}")["scores"]["out"]
        own = subprocess.check_output(["java", "-jar", meteor_jar, *files, "-l", language, *more])
        expected = 100 * float(re.search(rb"Final score:\s+(\S+)", own)[1])
        assert found[name]["mean"] == pytest.approx(expected)
        assert ("METEOR -norm" in found) == (language == "en")
    assert "paraphrase-de.gz" in evaluate(f"-r ref out --meteor {meteor_jar} -l de")
    assert "is not METEOR 1.5" in evaluate("-r ref out --meteor ref -l de")


def test_a_resumed_runs_log_replaces_what_was_lost(tmp_path):
    def plain(update, loss, subset="valid"):
        return f"epoch 1 | valid on '{subset}' subset | loss {loss} | num_updates {update} | x 1"

    lines = [plain(5, 4), plain(5, 9, "test"), plain(10, 3), plain(15, 2), plain(10, 3.5)]
    lines += ['| train | {"train_loss": "1", "train_num_updates": "12", "train_lr": "0.1"}']
    lines += ['| valid | {"epoch": 2, "valid_loss": "1.5", "valid_num_updates": "12"}']
    found = read_validations(write(tmp_path / "log", lines))
    assert {update: row["loss"] for update, row in found.items()} == {5: 4, 10: 3.5, 12: 1.5}


def test_evaluating_imports_neither_torch_nor_fairseq(tmp_path):
    path = write(tmp_path / "ref", ["a b"])
    done = command(f"python -X importtime -m fairseq_mmvnmt evaluate -r {path} {path}")
    assert "100.00" in done.stdout
    assert not re.search(r"\| +(torch|fairseq)$", done.stderr, re.MULTILINE)
