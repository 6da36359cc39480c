"""`mmvnmt distinctions`, on a corpus whose distinctions were planted."""

import gzip
import json

import numpy as np
import pytest
from scipy import sparse

from fairseq_mmvnmt.ambiguity.discovery import regression
from fairseq_mmvnmt.ambiguity.table import read_table
from fairseq_mmvnmt.text.lines import read_lines
from tests.helpers import mmvnmt, write

PHOTOGRAPHS, WIDTH = 500, 12
FILLERS = 12  # words with two translations, of which chance picks one


def captions(random, female, red, plural):
    """The image shows all three. The source states the colour, and the number by a rare word."""
    filler, when = random.integers(FILLERS), random.choice(["now", "here"])
    if plural is not None:
        noun = f"{plural:d}x{random.integers(6)}"
        source, target = f"n{noun} play", f"m{noun} {'spielen' if plural else 'spielt'}"
    elif random.random() < 0.5:
        source, target = "a cyclist rests", f"{'Radlerin' if female else 'Radler'} ruht"
    else:
        source, target = (
            f"a {'woman' if female else 'man'} rests",
            f"{'Frau' if female else 'Mann'} ruht",
        )
        if random.random() < 0.5:
            source, target = f"{source} {'her' if female else 'his'}", f"{target} sich"
    return (
        f"{source} in {'red' if red else 'blue'} clothes w{filler} {when}.",
        f"{target} mit {'roter' if red else 'blauer'} Kleidung v{filler}{random.choice([*'ab'])}.",
    )


def write_corpus(folder, each, shown=1.0):
    """`each` is the number of captions of a photograph. They all repeat its first."""
    random = np.random.default_rng(0)
    facts = random.integers(2, size=(PHOTOGRAPHS, 3))
    features = random.normal(size=(PHOTOGRAPHS, WIDTH)).astype(np.float32)
    features[:, :3] += shown * 3 * facts
    features[::10] = 0  # no image
    pairs = [captions(random, a, b, c if random.random() < 0.3 else None) for a, b, c in facts]
    for side, language in enumerate(["en", "de"]):
        write(folder / f"train.{language}", [pair[side] for pair in pairs for _ in range(each)])
    np.save(folder / "train.npy", features.repeat(each, 0))
    return f"distinctions -s en -t de --train {folder}/train --image-features {folder}/train.npy"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("planted")


@pytest.fixture(scope="module")
def search(folder):
    return write_corpus(folder, each=1)


def findings(command, capsys):
    assert mmvnmt(f"{command} --json") == 0
    return json.loads(capsys.readouterr().out)


def words(found, side):
    return [{reading[side] for reading in finding["readings"]} for finding in found["found"]]


def test_it_finds_what_was_planted_and_nothing_else(search, folder, capsys):
    result = findings(search, capsys)
    assert (result["pairs"], result["photographs"]) == (500, 450)
    assert result["open"]["tested"] > FILLERS
    assert words(result["open"], "target") == [{"radler", "radlerin"}]
    stated = words(result["stated"], "source")
    assert stated[0] == {"red", "blue"} and {"man", "woman"} in stated
    assert {"now", "here"} not in stated and not any("w1" in pair for pair in stated)

    (finding,) = result["open"]["found"]
    assert 0.2 < finding["gain"] < 0.8 and finding["q"] <= 0.05
    sources, targets = (list(read_lines(folder / f"train.{x}")) for x in ("en", "de"))
    for reading in finding["readings"]:
        lines = [n for n, line in enumerate(targets) if reading["target"] in line.lower().split()]
        assert (reading["source"], reading["count"]) == ("cyclist", len(lines))
        assert reading["photographs"] == sum(n % 10 != 0 for n in lines)
        assert (line := reading["line"] - 1) in lines
        assert reading["example"] == [sources[line], targets[line]]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_shuffled_images_it_finds_nothing(search, capsys, seed):
    result = findings(f"{search} --image-mode shuffled --seed {seed}", capsys)
    assert result["open"]["found"] == result["stated"]["found"] == []


def test_remembering_a_photograph_is_not_predicting(tmp_path, capsys):
    result = findings(write_corpus(tmp_path, each=5, shown=0), capsys)
    assert result["open"]["tested"] > FILLERS
    assert result["open"]["found"] == result["stated"]["found"] == []


def test_the_report_is_the_same_for_an_untidy_copy(search, folder, tmp_path, capsys):
    assert mmvnmt(f"{search} --top 1") == 0
    report = capsys.readouterr().out
    assert "cyclist" in report and "For the other" in report and "--draft" in report
    for language in ("en", "de"):
        text = "\ufeff" + "\r\n".join(read_lines(folder / f"train.{language}"))
        (tmp_path / f"train.{language}.gz").write_bytes(gzip.compress(text.encode()))
    assert mmvnmt(f"{search} --top 1 --train {tmp_path}/train") == 0
    assert capsys.readouterr().out == report


def test_a_draft_is_a_table_that_hides_the_words(search, folder, tmp_path):
    assert mmvnmt(f"{search} --draft Man woman -o {tmp_path}/table.toml") == 0
    readings = read_table(tmp_path / "table.toml").readings
    assert [(r.source, r.target, r.cues) for r in readings] == [
        (["man"], ["mann"], ["his"]),
        (["woman"], ["frau"], ["her"]),
    ]
    names = [write(tmp_path / f"{n}.jpg", []).name for n in range(PHOTOGRAPHS)]
    images = f"--images {write(tmp_path / 'list', names)} --root {tmp_path}"
    made = f"--train {folder}/train --pairs 5 -o {tmp_path}/new"
    assert mmvnmt(f"ambiguate {tmp_path}/table.toml {images} {made}") == 0
    assert all("a man-woman rests in" in line for line in read_lines(tmp_path / "new.en"))


def test_segmented_japanese_keeps_its_words(tmp_path, capsys):
    write(tmp_path / "train.ja", ["男性 が 走る 。", "女性 が 走る 。", "男性 が 歩く 。"] * 5)
    write(tmp_path / "train.en", ["Men do run.", "Women do run.", "Men do walk."] * 5)
    assert mmvnmt(f"distinctions -s ja -t en --train {tmp_path}/train --draft 男性 女性") == 0
    assert '"男性-女性" = ["men", "women"]' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--draft man unicorn", "'unicorn' is not a single source word"),
        ("--draft man Man", "two different words"),
        ("--image-features {0}/short.npy", "has 500 sentences but"),
        ("--image-features {0}/two.npy", "10 photographs or more, and 2 have"),
        ("--image-features {0}/nan.npy", "holds NaN"),
        ("--train {0}/empty", "No pair has from 1 to 100 words"),
        ("-t fr", "train.fr"),
    ],
)
def test_faulty_input_is_named(search, folder, tmp_path, capsys, options, message):
    features = np.load(folder / "train.npy")
    np.save(tmp_path / "short.npy", features[1:])
    np.save(tmp_path / "two.npy", np.tile(features[1:3], (250, 1)))
    np.save(tmp_path / "nan.npy", features * np.nan)
    write(tmp_path / "empty.en", ["a " * 101] * 500)
    write(tmp_path / "empty.de", ["ein"] * 500)
    assert mmvnmt(f"{search} {options.format(tmp_path)} -o {tmp_path}/out") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_held_out_predictions_equal_fitting_again_without_those_rows():
    random = np.random.default_rng(0)
    x, y = random.integers(2, size=(40, 6)).astype(np.float32), random.normal(size=(40, 2))
    y += x[:, :2] * 3
    folds = np.arange(40) % regression.FOLDS

    def fitted(rows, outcomes):
        return np.linalg.solve(x[rows].T @ x[rows] + 3 * np.eye(6), x[rows].T @ outcomes[rows])

    by_fold = regression.held_out_by_fold(sparse.csr_matrix(x), y, folds, 3)
    errors = regression.left_out_errors(x, y, 3)
    means = np.array([y[folds != fold].mean(0) for fold in folds])
    told = np.array([x[n] @ fitted(folds != folds[n], y - means[n]) for n in range(40)])
    scales = [np.linalg.lstsq(told[:, [n]], (y - means)[:, n])[0].item() for n in (0, 1)]
    np.testing.assert_allclose(by_fold, means + scales * told, atol=1e-4)
    for row in range(40):
        alone = y[row] - x[row] @ fitted(np.arange(40) != row, y)
        assert errors[row] == pytest.approx(alone, abs=1e-4)


def test_the_share_of_false_findings_is_about_the_rate():
    gains = np.random.default_rng(0).normal(size=(4000, 201))
    gains[:1000, 0] += 3
    found = regression.false_discovery_rates(gains) <= 0.1
    assert found[:1000].mean() > 0.7
    assert 0.04 < found[1000:].sum() / found.sum() <= 0.1
