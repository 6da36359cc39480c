"""The report, in a real browser."""

import shutil

import pytest
from selenium.webdriver.common.by import By

from fairseq_mmvnmt.evaluation.report.charts import line_chart
from fairseq_mmvnmt.inference.translator import Translator
from tests.browser import chromium
from tests.helpers import mmvnmt, write, write_photos

MARKUP = "<img src=x onerror=document.title='ran'></dd><script>document.title='ran'</script>&amp;"


@pytest.fixture(scope="module")
def page(data, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    references = (data / "valid.de").read_text(encoding="utf-8").splitlines()
    names = (data / "valid.images").read_text(encoding="utf-8").splitlines()
    write_photos(folder, [f"{name}.png" for name in names if name])
    for photo in folder.glob("*.png"):
        photo.rename(photo.with_suffix(""))
    old, new = list(references), list(references)
    old[1], new[2] = "xyz", MARKUP
    log = [f"| valid on 'valid' subset | loss 3 | bleu {n} | num_updates {n}0" for n in (1, 2, 4)]
    arguments = (
        f"-r {data}/valid.de --source {data}/valid.en --report {folder}/page.html "
        f"--system old {write(folder / 'old', old)} --system <b>new {write(folder / 'new', new)} "
        f"--log <b>new {write(folder / 'log', log)} --images {data}/valid.images --root {folder} "
        f"--data {data} --path {trained('--arch mmvnmt')}"
    )
    assert mmvnmt(f"evaluate {arguments}") == 0
    return shutil.copy(folder / "page.html", tmp_path_factory.mktemp("alone"))


@pytest.fixture(scope="module")
def browser(page):
    with chromium() as opened:
        opened.set_window_size(1200, 800)
        opened.get(f"file://{page}")
        yield opened


def shown(browser, selector):
    return [
        found for found in browser.find_elements(By.CSS_SELECTOR, selector) if found.is_displayed()
    ]


def test_sentences_and_names_stay_text(browser):
    assert browser.title == "Translation report"
    assert MARKUP in [found.text for found in shown(browser, "dd")]
    assert "<b>new" in [found.text for found in shown(browser, "#scores td")]
    assert not browser.find_elements(By.CSS_SELECTOR, "script, b")


def test_the_changed_sentences_stand_side_by_side_with_their_photographs(browser):
    better, worse = shown(browser, "article")
    assert [a.find_element(By.TAG_NAME, "dd").text for a in (better, worse)] == ["2", "3"]
    assert better.rect["y"] == worse.rect["y"]
    assert better.rect["x"] < worse.rect["x"]
    assert [photo.get_property("naturalWidth") for photo in shown(browser, "article img")] == [
        50,
        50,
    ]


def test_the_charts_are_drawn(browser):
    heights = [point.rect["y"] for point in shown(browser, "#curves circle")]
    assert heights[1] - heights[2] == pytest.approx(2 * (heights[0] - heights[1]), abs=1)
    assert heights[0] > heights[1]
    assert "BLEU" in shown(browser, "#curves")[0].text
    assert len(browser.find_elements(By.CSS_SELECTOR, "#lengths polyline")) == 2


def test_each_row_of_attention_sums_to_one(browser):
    rows = shown(browser, ".map")[0].find_elements(By.TAG_NAME, "tr")[1:]
    assert rows[-1].text == "</s>"
    for row in rows:
        cells = row.find_elements(By.TAG_NAME, "td")
        assert sum(float(c.get_attribute("title")) for c in cells) == pytest.approx(1, abs=0.1)


def test_each_word_is_coloured_by_the_images_effect_on_it(browser, data, trained):
    source, reference, name = (
        (data / f"valid.{end}").read_text("utf-8").splitlines()[1] for end in ("en", "de", "images")
    )
    translator = Translator.load(trained("--arch mmvnmt"), data, image_features=data / "images.h5")
    (expected,) = translator.image_effect([source], [reference], [name])
    words = shown(browser, ".effect")[0].find_elements(By.TAG_NAME, "span")
    assert [word.text for word in words] == reference.split()
    for word, (_, nats) in zip(words, expected, strict=True):
        assert float(word.get_attribute("title")) == pytest.approx(nats, abs=0.006)
        colour = "0, 114, 178" if nats > 0 else "213, 94, 0"
        assert colour in word.value_of_css_property("background-color")


def test_the_page_fits_a_phone(browser):
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1200, 800)


def test_a_chart_of_one_point_has_a_place_for_it():
    ((point,),) = line_chart({"a": [[(0, 0)]]}, "x", "y").lines[0].runs
    assert 0 < point[0] < 640
    assert 0 < point[1] < 296
