"""Tuning and applying weights, on lists whose features have a known worth."""

import json
import random
import re
from pathlib import Path

import pytest
import sacrebleu

from fairseq_mmvnmt.text.lines import write_lines
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import mmvnmt

TUNE = "rescore tune --nbest dev --reference dev.ref --without *consensus -o w.json"


@pytest.fixture(autouse=True)
def lists(tmp_path, monkeypatch):
    """`errors` counts a candidate's wrong words; `noise` and the own score tell nothing."""
    monkeypatch.chdir(tmp_path)
    draws = random.Random(0)
    for name in ("dev", "test"):
        references = [[f"w{draws.randrange(99)}" for _ in range(8)] for _ in range(80)]
        lines = []
        for i, words in enumerate(references):
            for rank, wrong in enumerate(draws.sample(range(5), 5)):
                text = " ".join(words[wrong:] + ["x"] * wrong)
                noise = " ".join(str(draws.gauss(0, 1000)) for _ in range(9))
                lines.append(f"{i} ||| {text} ||| errors= {wrong} noise= {noise} ||| -{rank}")
        write_lines(Path(name), lines)
        write_lines(Path(f"{name}.ref"), map(" ".join, references))


def test_a_telling_feature_is_found_and_carries_over_to_new_text(capsys):
    assert mmvnmt(TUNE) == 0
    own, _, held_out, gain = map(float, re.findall(r"^ *(\S+)", capsys.readouterr().out, re.M))
    firsts = [found.entries[0].text for found in read_nbest(Path("dev"))]
    expected = sacrebleu.corpus_bleu(firsts, [Path("dev.ref").read_text().splitlines()]).score
    assert (own, held_out, gain) == pytest.approx((expected, 100, 100 - expected), abs=0.01)

    assert mmvnmt("rescore apply --nbest test --weights w.json --explain --reranked all.gz") == 0
    printed = capsys.readouterr()
    assert printed.out == Path("test.ref").read_text()
    assert len(re.findall(r"^    list1\.errors \+", printed.err, re.M)) == 80
    assert mmvnmt("rescore apply --nbest all.gz") == 0
    assert capsys.readouterr().out == printed.out


def test_cross_validation_shows_that_noise_gains_nothing(capsys):
    assert mmvnmt(f"{TUNE} --without list1.errors") == 0
    printed = capsys.readouterr().out
    _, fitted, held_out, _ = map(float, re.findall(r"^ *(\S+)", printed, re.M))
    assert fitted > held_out + 2
    assert "no gain is shown, so the weights keep list1's own choice" in printed
    choices = []
    for weights in ("--weights w.json", ""):
        assert mmvnmt(f"rescore apply --nbest test {weights}") == 0
        choices.append(capsys.readouterr().out)
    assert choices[0] == choices[1]


def write_short_system(name, extra):
    """Its bests have 20 words, of which some are wrong, and the references `extra` more."""
    draws, lines, references = random.Random(name), [], []
    for i in range(150):
        words = [f"w{draws.randrange(999)}" for _ in range(20 + extra)]
        references.append(" ".join(words))
        for rank, length in enumerate([20, 19, 20, 21, 21, 19]):
            wrong = draws.randrange(4)
            text = " ".join([f"x{rank}"] * wrong + [*words, "y", "z"][wrong:length])
            lines.append(f"{i} ||| {text} ||| errors= {draws.gauss(wrong, 1)} ||| -{rank}")
    write_lines(Path(name), lines), write_lines(Path(f"{name}.ref"), references)


def test_the_output_keeps_the_systems_length_and_gains_on_shorter_references(capsys, caplog):
    write_short_system("dev", 1), write_short_system("test", -1)
    references = [Path("test.ref").read_text().splitlines()]
    lengths, scores = {}, {}
    for option in ("", "--free-length"):
        assert mmvnmt(f"{TUNE} --overwrite {option}") == 0
        capsys.readouterr()
        assert mmvnmt("rescore apply --nbest test --weights w.json") == 0
        chosen = capsys.readouterr().out.splitlines()
        lengths[option] = sum(len(line.split()) for line in chosen) / 150
        scores[option] = sacrebleu.corpus_bleu(chosen, references).score
    firsts = [found.entries[0].text for found in read_nbest(Path("test"))]
    assert lengths[""] == pytest.approx(20, abs=0.15)
    assert lengths["--free-length"] > 20.5
    assert (
        scores[""]
        > max(scores["--free-length"], sacrebleu.corpus_bleu(firsts, references).score) + 1
    )
    assert "list1 is 4.8% shorter than the references" in caplog.text


def test_a_users_column_follows_the_merged_candidates(capsys):
    assert mmvnmt("rescore merge --nbest dev") == 0
    counts = [str(line.count("x")) for line in capsys.readouterr().out.splitlines()]
    write_lines(Path("column"), counts)
    assert mmvnmt(f"{TUNE} --without list1.* --column mine=column") == 0
    assert json.loads(Path("w.json").read_text())["weights"]["user.mine"] < 0
    capsys.readouterr()
    apply = "rescore apply --nbest dev --weights w.json"
    assert mmvnmt(f"{apply} --column mine=column") == 0
    assert capsys.readouterr().out == Path("dev.ref").read_text()
    assert mmvnmt(apply) == 1
    assert "need user.mine" in capsys.readouterr().err
    for lines, message in ((counts[1:], "fewer"), ([*counts, "1"], "more"), (["a"], "column:1")):
        write_lines(Path("column"), lines)
        assert mmvnmt(f"{apply} --column mine=column -o out") == 1
        assert message in capsys.readouterr().err
        assert not Path("out").exists()


def test_consensus_alone_prefers_what_the_candidates_share(capsys):
    texts = ["zzz yyy", "ein hund rennt", "ein hund läuft", "der hund läuft"]
    write_lines(Path("list"), (f"0 ||| {text} ||| f= 0 ||| 0" for text in texts))
    assert mmvnmt(TUNE) == 0
    fields = json.loads(Path("w.json").read_text()) | {"weights": {"list1.consensus": 1}}
    Path("w.json").write_text(json.dumps(fields))
    capsys.readouterr()
    assert mmvnmt("rescore apply --nbest list --weights w.json --trust-order") == 0
    assert capsys.readouterr().out == "ein hund läuft\n"


def test_weights_refuse_other_lists_and_newer_formats(capsys):
    assert mmvnmt(TUNE) == 0
    for lists, message in (("dev.ref", "need list1.errors"), ("dev --nbest dev", "on 1 lists")):
        assert mmvnmt(f"rescore apply --weights w.json --nbest {lists}") == 1
        assert message in capsys.readouterr().err
    Path("w.json").write_text('{"version": 99}')
    assert mmvnmt("rescore apply --weights w.json --nbest dev") == 1
    assert "format version 99" in capsys.readouterr().err
