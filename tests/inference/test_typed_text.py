"""`mmvnmt translate` on text as people type it."""

import os
import random
import re
import signal
import subprocess
import sys
from unittest import mock

import pytest
import torch

from fairseq_mmvnmt.cli import translate as command_module
from fairseq_mmvnmt.inference.doubts import loops
from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.text.sentences import split_sentences
from fairseq_mmvnmt.text.vocabulary import EOS
from tests.helpers import command, mmvnmt, write


@pytest.fixture(scope="module")
def checkpoint(trained):
    return trained("--arch mmvnmt", 300)


@pytest.fixture(scope="module")
def model(data, checkpoint):
    return f"--data {data} --path {checkpoint}"


@pytest.mark.parametrize(
    ("line", "language"),
    [
        ("A dog runs.|A cat sits!|Does it?|Yes.", "en"),
        ("a dog runs .|a cat sits .", "en"),
        ("a dog runs.|he sits.", "en"),
        ("A man watches TV.|A dog runs on Fifth Ave. with a 5 in. nail and stops.|he sits.", "en"),
        ('She says "Stop."|He stops.', "en"),
        ("He wears number 12.|She has No. 7 on her back.", "en"),
        ("Dr. Lee meets Mr. J. Smith at 5 p.m. near St. Paul's in the U.S. capital.", "en"),
        ('A sign reads "Stop. Go back." in red, and "Go!" he says.', "en"),
        ("A 20 ft. wall (no door. no window) costs 3.50 at Yahoo! today...", "en"),
        ("Am 3. Mai läuft er z. B. weit.|Dann sitzt er.", "de"),
        ("犬が走る。|「猫だ。見て」と言う。", "ja"),
    ],
)
def test_sentences_end_at_their_stops_and_not_at_abbreviations(line, language):
    typed = line.replace("|", "" if language == "ja" else " ")
    assert split_sentences(typed, language) == line.split("|")


def test_every_sentence_of_a_line_is_translated_and_their_lists_are_combined(data, checkpoint):
    translator = Translator.load(checkpoint, data, tokenized=True)
    sentences = ["A red cat sits.", "Man runs on grass!"]
    assert translator.translate(" ".join(sentences)) == " ".join(translator.translate(sentences))
    first, second = translator.nbest(sentences, count=4, beam=4, length_penalty=0)
    pairs = sorted(
        ((a.score + b.score, f"{a.text} {b.text}") for a in first for b in second), reverse=True
    )
    (both,) = translator.nbest([" ".join(sentences)], count=4, beam=4, length_penalty=0)
    assert [one.text for one in both] == [text for _, text in pairs[:4]]
    assert [one.score for one in both] == pytest.approx([s for s, _ in pairs[:4]], abs=1e-4)


def test_a_candidate_gets_one_score_in_any_form(data, checkpoint):
    forms = ["hund läuft , mann .", "Hund läuft, Mann.", "Hund  la\u0308uft, Mann. "]
    for tokenized in (False, True):
        translator = Translator.load(checkpoint, data, tokenized=tokenized)
        scores = translator.score(["man &apos;s dog .", "Man's dog.", "man 's dog ."], forms)
        assert scores[0] == scores[1] == scores[2]


@pytest.mark.parametrize("seed", range(20))
def test_a_loop_is_what_a_regular_expression_finds(seed):
    draws = random.Random(seed)
    for _ in range(50):
        text = "".join(draws.choices("abc", k=draws.randrange(14)))
        assert loops(list(text.encode())) == bool(re.search(r"(.)\1{3}|(..+)\2\2", text))


def test_doubtful_lines_are_named(data, checkpoint, model, tmp_path, caplog):
    text = write(tmp_path / "in", ["a dog", "", "собака runs", "a cat 🐈 3", "a red 2,318"])
    assert mmvnmt(f"translate {model} -i {text}") == 0
    assert re.findall(r"in:(\d+): .*script.*\((.*)\)", caplog.text) == [("3", "CYRILLIC")]
    assert re.search(r"in:4: .*characters that training never had \(🐈\)", caplog.text)
    assert re.search(r"in:5: .*lacks the number 2318", caplog.text)
    assert "in:1" not in caplog.text

    state = torch.load(checkpoint)
    state["model"]["network.backbone.decoder.word_bias"][EOS] = -99
    torch.save(state, tmp_path / "endless.pt")
    assert mmvnmt(f"translate --data {data} --path {tmp_path}/endless.pt --beam 1 -i {text}") == 0
    assert re.search(r"in:1: .*repeats itself; .*length limit", caplog.text)


@pytest.mark.parametrize("long", ["a dog " * 900, "A dog runs. " * 900])
def test_a_long_line_is_named_before_any_output(model, tmp_path, capsys, long):
    text = write(tmp_path / "in", ["a dog"] * 1100 + [long])
    short = write(tmp_path / "short", ["a"] * 1101)
    for line in (
        f"translate -i {text}",
        f"score -i {short} --target {text}",
        f"embed -i {text} -o {tmp_path}/z",
    ):
        assert mmvnmt(f"{line} {model}") == 1
        printed = capsys.readouterr()
        assert f"{text}:1101: this sentence has" in printed.err and not printed.out


def test_score_reads_any_systems_output_and_checks_its_order(data, model, tmp_path, capsys):
    line = f"score {model} -i {data}/train.en --target"
    targets = (data / "train.de").read_text("utf-8").splitlines()
    listed = write(tmp_path / "list", [f"{n}\t-0.5000\t{text}" for n, text in enumerate(targets)])
    ended = write(tmp_path / "ended", [f"{text} </s>" for text in targets])
    printed = []
    for path in (data / "train.de", listed, ended):
        assert mmvnmt(f"{line} {path}") == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] == printed[2]
    assert mmvnmt(f"{line} {write(tmp_path / 'reversed', targets[::-1])}") == 1
    assert "another order" in capsys.readouterr().err


def test_a_files_name_as_a_sentence_gets_a_hint(data, model, capsys):
    assert mmvnmt(f"translate {model} {data}/test.en") == 1
    assert f"pass -i {data}/test.en" in capsys.readouterr().err


def test_a_word_list_that_hides_nothing_is_an_error(
    data, checkpoint, model, translate, tmp_path, capsys
):
    for words, status in (("zebra, yak", 1), ("zebra, DOG", 0)):
        mask = f"--source-mask words:{write(tmp_path / 'words', [words])}"
        assert mmvnmt(f"translate {model} -i {data}/test.en {mask}") == status
        assert mmvnmt(f"probe {model} --beam 1 {mask}") == status
        assert ("hides nothing" in capsys.readouterr().err) == bool(status)
    with pytest.raises(ValueError, match="hides nothing"):
        translate(checkpoint, "--source-mask list:zebra")


def test_a_pipe_gives_what_a_file_gives(data, model):
    image = (data / "test.images").read_text().split()[0]
    line = f"mmvnmt translate {model} --image {image} --image-features {data}/images.h5"
    line += " --image-mode noise --nbest 1"
    piped = command(f"{line} --source-mask list:zebra", input=(data / "test.en").read_text())
    assert piped.stdout == command(f"{line} -i {data}/test.en").stdout
    assert piped.returncode == 1 and "hides nothing" in piped.stderr


def test_a_pipe_is_answered_line_by_line(data, checkpoint, model):
    expected = Translator.load(checkpoint, data).translate(["a dog", "red cat"])
    line = [sys.executable, "-m", "fairseq_mmvnmt", "translate", *model.split()]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for source, translation in zip(["a dog", "red cat"], expected, strict=True):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{translation}\n"
        os.kill(process.pid, signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM


@pytest.mark.parametrize("options", ["--image-mode shuffled --nbest 2", "--samples 2 --scale 50"])
def test_an_interrupted_run_keeps_its_lines_and_goes_on_from_them(
    data, model, tmp_path, monkeypatch, options
):
    monkeypatch.setattr(command_module, "CHUNK", 8)
    line = (
        f"translate {model} -i {data}/test.en --images {data}/test.images {options} -o {tmp_path}"
    )
    assert mmvnmt(f"{line}/whole") == 0
    whole, search = (tmp_path / "whole").read_text().splitlines(), Translator.search

    def run(extra, chunks):
        calls = iter(range(chunks))

        def limited(*args):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return search(*args)

        with mock.patch.object(Translator, "search", limited):
            return mmvnmt(f"{line}/out {extra}")

    assert run("--beam 1", 2) == 130
    assert run("", 2) == 1  # another job must not lose those lines
    assert run("--overwrite", 2) == 130
    assert (tmp_path / "out.partial").read_text().splitlines() == whole[:32]
    assert not (tmp_path / "out").exists()
    assert run("", 1) == 0
    assert (tmp_path / "out").read_text().splitlines() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "whole"]
