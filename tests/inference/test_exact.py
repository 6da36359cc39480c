"""When `Translator` and `mmvnmt translate` take short cuts, and what those change."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.generation.pruned_search import PrunedSearch
from tests.helpers import mmvnmt


@pytest.fixture(scope="module")
def model(data, trained):
    return trained("--arch mmvnmt", 300), data


@pytest.mark.parametrize("with_images", [False, True])
def test_short_cuts_keep_nearly_every_translation_and_its_score(model, corpus, with_images):
    sources = (corpus / "train.en").read_text("utf-8").splitlines()
    rows = np.load(corpus / "train.npy")
    images = [row if with_images and row.any() else None for row in rows]
    translator = Translator.load(*model, device="cpu")
    quick, exact = (
        [best for (best,) in one.nbest(sources, images, 1, beam=5)]
        for one in (translator, replace(translator, exact=True))
    )
    same = [(a.score, b.score) for a, b in zip(quick, exact, strict=True) if a.text == b.text]
    # The exact search stops once a beam of poor translations has ended, and may miss a better one.
    assert sum(a.score > b.score - 0.01 for a, b in zip(quick, exact, strict=True)) >= 0.99 * len(
        rows
    )
    assert len(same) >= 0.9 * len(rows)
    np.testing.assert_allclose(*zip(*same, strict=True), atol=0.01)


@pytest.mark.parametrize(
    ("options", "lines", "short_cuts"),
    [("", 1, True), ("--exact", 1, False), ("--nbest 12", 12, False), ("--lenpen 2", 1, False)],
)
def test_only_the_search_for_one_translation_takes_them(model, capsys, options, lines, short_cuts):
    search = PrunedSearch.__call__
    with mock.patch.object(PrunedSearch, "__call__", autospec=True, side_effect=search) as pruned:
        assert mmvnmt(f"translate --cpu --path {model[0]} --data {model[1]} {options} dog") == 0
    assert (len(capsys.readouterr().out.splitlines()), pruned.called) == (lines, short_cuts)
