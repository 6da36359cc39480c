import json
import random

import numpy as np
import pytest

from fairseq_mmvnmt.probing.hidden_words import SourceWord, sought_by_alignment
from fairseq_mmvnmt.probing.recovery import recovery
from fairseq_mmvnmt.text.word_links import link_words
from fairseq_mmvnmt.text.words import words_of
from tests.helpers import mmvnmt, write


def test_words_are_linked_to_their_translations_in_another_order():
    draw = random.Random(0)
    sources = [draw.sample("abcdefghijklmnopqrst", 6) for _ in range(200)]
    targets = [[source[i].upper() for i in (1, 0, 2, 5, 3, 4)] for source in sources]
    assert link_words(sources, targets) == [{1: 0, 0: 1, 2: 2, 5: 3, 3: 4, 4: 5}] * 200


def test_multi30ks_colours_are_linked_to_colours(real_data):
    stems = {"red": "rot", "blue": "blau", "green": "grün", "black": "schwarz", "white": "weiß"}
    files = (next((real_data / "multi30k/tok").glob(f"val*.{end}")) for end in ("en", "de"))
    sources, targets = (list(map(words_of, f.read_text("utf-8").splitlines())) for f in files)
    right = [
        stems[source[i]] in target[j]
        for source, target, links in zip(
            sources, targets, link_words(sources, targets), strict=True
        )
        for i, j in links.items()
        if source[i] in stems
    ]
    assert len(right) > 250
    assert np.mean(right) > 0.95


@pytest.mark.parametrize(
    ("source", "reference", "translation", "expected"),
    [
        ("*red hat", "roter hut", "ein Roter Hut.", 1),
        ("*red hat", "roter hut", "rote mütze", 1),
        ("*red hat", "roter hut", "blauer hut", 0),
        ("red hat *red cap", "roter hut rote mütze", "roter hut blaue mütze", 0),
        ("red hat *red cap", "roter hut rote mütze", "roter hut rote mütze", 1),
        ("*red hat *red cap", "roter hut rote mütze", "roter hut blaue mütze", 0.5),
    ],
)
def test_any_inflection_counts_but_not_what_the_source_still_shows(
    source, reference, translation, expected
):
    others = {"red hat": "roter hut", "red cap": "rote mütze"}
    others |= {"blue hat": "blauer hut", "blue cap": "blaue mütze"}
    sources = [
        [SourceWord(word.lstrip("*"), "*" in word) for word in line.split()]
        for line in (source, *others, *others)
    ]
    sought = sought_by_alignment(sources, [reference, *others.values(), *others.values()])
    found = recovery(sought[:1], {"real": [translation]}, np.arange(1), 1)
    assert found.recovered["real"].value == expected


def test_the_image_recovers_hidden_nouns(senses, tmp_path, capsys):
    probe = f"probe --path {senses}/model --data {senses}/data --beam 1"
    mask = "--source-mask list:bat,crane,seal,trunk"
    nouns = "fledermaus schläger kranich kran robbe siegel koffer rüssel"
    listed = f"--words {write(tmp_path / 'nouns', [nouns])}"
    translate = f"translate --path {senses}/model -i {senses}/data/valid.en --beam 1 --tokenized"
    images = f"--images {senses}/data/valid.images --image-features {senses}/data/images.h5"
    capsys.readouterr()
    assert mmvnmt(f"{translate} {images} {mask}") == 0
    references = (senses / "data/valid.de").read_text("utf-8").splitlines()
    pairs = zip(references, capsys.readouterr().out.splitlines(), strict=True)
    expected = np.mean([reference.split()[-2] in text.split() for reference, text in pairs])

    assert mmvnmt(f"{probe} {mask} {listed} --json") == 0
    found = json.loads(capsys.readouterr().out)["recovery"]
    assert (found["words"], found["recovered"]["real"]["value"]) == (40, expected)
    assert expected > found["recovered"]["shuffled"]["value"]
    assert mmvnmt(f"{probe} {mask}") == 0
    assert "Recovered, of 40 hidden words" in capsys.readouterr().out

    assert mmvnmt(f"{probe} {listed}") == 1
    assert "needs a --source-mask" in capsys.readouterr().err
    assert mmvnmt(f"{probe} {mask} --words {write(tmp_path / 'other', ['giraffe'])}") == 1
    assert "None of --words" in capsys.readouterr().err
