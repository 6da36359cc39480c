"""`mmvnmt serve`, in a real browser and through its socket."""

import base64
import contextlib
import gc
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import httpx
import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.inference.image_effect import WordEffect
from fairseq_mmvnmt.serving import answer, page
from fairseq_mmvnmt.serving.limits import MAX_CHARACTERS, MAX_PHOTO_BYTES, MAX_WAITING
from fairseq_mmvnmt.serving.server import page_server
from tests.browser import chromium
from tests.helpers import ROOT, mmvnmt
from tests.photo_model import train_photo_model

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")  # about its use of pandas

MARKUP = "<b>a</b> <img src=x onerror=document.title=1> ${1+1} {{value}} @children &amp;"
DROP = """
const [encoded, target] = arguments, dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], "x"));
target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
"""


@pytest.fixture(scope="module")
def model(small_extractor, tmp_path_factory):
    folder = train_photo_model(tmp_path_factory.mktemp("photo_model"), small_extractor)
    translator = Translator.load(folder, extractor_weights=small_extractor[1], exact=True)
    return SimpleNamespace(folder=folder, translator=translator, photos=folder.parent / "photos")


@pytest.fixture(scope="module")
def served(model, small_extractor, tmp_path_factory):
    """The real command's address, and the folder in which it would put any file."""
    home = tmp_path_factory.mktemp("home")
    options = f"--path {model.folder} --extractor-weights {small_extractor[1]} --port 0 --cpu"
    with subprocess.Popen(
        [sys.executable, "-m", "fairseq_mmvnmt", "serve", *options.split()],
        cwd=home,
        env=os.environ | {"TMPDIR": str(home), "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield SimpleNamespace(url=process.stdout.readline().strip(), home=home)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM


@contextlib.contextmanager
def serving(translator):
    """In this process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = page_server(translator, listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        opened.set_window_size(1200, 1000)
        yield opened


def until(browser, condition):
    return WebDriverWait(browser, 60, 0.2, [StaleElementReferenceException]).until(condition)


def find(browser, selector):
    return until(browser, lambda _: browser.find_element(By.CSS_SELECTOR, selector))


def texts(browser, selector):
    found = browser.find_elements(By.CSS_SELECTOR, selector)
    return [one.get_property("textContent") for one in found]


def type_in(browser, text):
    box = find(browser, "#sentence input, #sentence textarea")
    box.clear()
    box.send_keys(text)


def question(url, text, photo=None, session="s"):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        body = {"data": [text], "event_data": {"photo": photo}, "session_hash": session}
        return client.post("/gradio_api/queue/join", json=body | {"fn_index": 1})


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


def test_the_page_shows_what_the_translator_gives_and_asks_no_other_host(browser, served, model):
    sentence, photo, translator = "a red dog runs", model.photos / "a.png", model.translator
    browser.get(served.url)
    type_in(browser, f"{sentence}\n")
    blind = translator.translate(sentence)
    assert find(browser, ".best").text == blind
    assert not texts(browser, ".blind")

    find(browser, "#photo input").send_keys(str(photo))
    assert find(browser, ".blind").text == blind
    ((best, *others),) = translator.nbest([sentence], [photo], 5)
    assert texts(browser, ".best") == [best.text]
    assert texts(browser, ".alternatives td:last-child") == [one.text for one in others]
    assert find(browser, "#photo img").get_property("naturalWidth") == 50

    (effects,) = translator.image_effect([sentence], [best.text], [photo])
    words = browser.find_elements(By.CSS_SELECTOR, ".best span")
    assert [word.text for word in words] == best.text.split()
    assert max(abs(one.effect) for one in effects) > 0.05
    for word, (_, effect) in zip(words, effects, strict=True):
        assert float(word.get_attribute("title").split()[0]) == pytest.approx(effect, abs=0.006)
        colour = re.findall(r"[\d.]+", word.value_of_css_property("background-color"))
        red, _, blue, opacity = map(float, colour)
        assert abs(effect) < 0.05 or ((blue > red) == (effect > 0) and opacity > 0)

    (attention,) = translator.attention([sentence], [best.text], [photo])
    cells = browser.execute_script(
        "return [...document.querySelectorAll('.map td[title]')].map((cell) => +cell.title)"
    )
    assert cells == pytest.approx(attention.weights.flatten().tolist(), abs=0.006)
    assert texts(browser, ".map th[scope=col]") == attention.source

    find(browser, "#photo button").click()
    until(browser, lambda _: texts(browser, ".best") == [blind] and not texts(browser, ".blind"))

    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")]
    assert f"{served.url}/" in asked
    assert all(url.startswith((f"{served.url}/", "data:")) for url in asked)
    assert "Content Security Policy" not in str(browser.get_log("browser"))  # none was stopped
    assert not [path for path in served.home.rglob("*") if path.is_file()]


def test_markup_stays_text_and_faulty_photographs_are_named(browser, served, model, tmp_path):
    browser.get(served.url)
    type_in(browser, MARKUP)
    find(browser, "#translate").click()
    assert find(browser, ".source").text == MARKUP
    assert browser.title == "mmvnmt" and not texts(browser, "#answer b, #answer img")

    type_in(browser, "a dog")
    browser.execute_script(DROP, base64.b64encode(b"notes").decode(), find(browser, "#photo label"))
    assert "not a whole photograph" in find(browser, "#answer [role=alert]").text

    # The last photograph counts, even if it comes while an answer is on its way.
    browser.execute_script(
        f"dispatchEvent(new Event('translate')); dispatchEvent(new Event('translate')); {DROP}",
        base64.b64encode((model.photos / "b.png").read_bytes()).decode(),
        find(browser, "#photo label"),
    )
    assert find(browser, ".blind").text == model.translator.translate("a dog")

    (tmp_path / "huge.png").write_bytes(bytes(MAX_PHOTO_BYTES + 1))
    find(browser, "#photo input").send_keys(str(tmp_path / "huge.png"))
    until(browser, lambda _: "over the limit of 20 MB" in find(browser, "#photo .fault").text)
    until(browser, lambda _: texts(browser, ".best") and not texts(browser, ".blind"))


def test_an_ensemble_of_text_models_has_a_page_with_no_photograph(browser, data, trained):
    translator = Translator.load([trained("--arch cgru"), trained("--arch vnmt")], data, exact=True)
    with serving(translator) as url:
        browser.get(url)
        type_in(browser, "A dog runs. A cat sits.\n")
        find(browser, ".map")
        assert texts(browser, ".best") == translator.translate(["A dog runs.", "A cat sits."])
        assert "first model" in find(browser, "#answer").text
        assert not find(browser, "#photo label").is_displayed()


def test_it_listens_on_loopback_and_answers_to_its_own_name_alone(served):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", served.url)
    assert get(served.url, headers={"Host": "localhost:1"}).status_code == 200
    assert get(served.url, headers={"Host": "other.invalid"}).status_code == 403
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    join = f"{served.url}/gradio_api/queue/join"
    assert httpx.post(join, headers=elsewhere, trust_env=False).status_code == 403


def test_it_opens_no_file_or_url_that_a_request_names(served, tmp_path):
    (note := tmp_path / "note.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        for name in (str(note), f"http://127.0.0.1:{bystander.getsockname()[1]}/"):
            for route in ("gradio_api/file=", "gradio_api/proxy=", f"assets/{'%2e%2e/' * 20}"):
                assert get(f"{served.url}/{route}{name}").status_code == 404
            described = {"path": name, "url": name, "meta": {"_type": "gradio.FileData"}}
            assert question(served.url, described).status_code == 400
            assert question(served.url, "a dog", described).status_code == 400
            assert question(served.url, "a dog", name).status_code == 400
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    upload = f"{served.url}/gradio_api/upload"
    assert httpx.post(upload, files={"files": b"x"}, trust_env=False).status_code == 404


def test_sizes_are_limited(served):
    assert question(served.url, "a" * (MAX_CHARACTERS + 1)).status_code == 400
    for size, status in ((MAX_PHOTO_BYTES, 200), (MAX_PHOTO_BYTES + 10_000, 413)):
        photo = base64.b64encode(bytes(size)).decode()
        assert question(served.url, " " * MAX_CHARACTERS, photo).status_code == status


def test_the_queue_is_limited_and_no_photograph_stays_in_memory(model, monkeypatch, request):
    started, may_end = threading.Event(), threading.Event()

    def slow(*arguments):
        started.set()
        may_end.wait(60)
        return answer.answers(*arguments)

    def holders():
        """Of the photograph, in any form, other than this test's own variables."""
        gc.collect()
        inner = gc.get_referents(*gc.get_objects())
        inner += gc.get_referents(*(one for one in inner if type(one) in (dict, tuple)))
        others = [one for one in inner if one is not photo and one is not encoded]
        found = [one for one in others if type(one) is str and encoded in one]
        binary = (one for one in others if type(one) in (bytes, bytearray))
        return found + [one for one in binary if photo in one or encoded.encode() in one]

    gc.freeze()  # so that only new objects are searched
    request.addfinalizer(gc.unfreeze)
    monkeypatch.setattr(page, "answers", slow)
    photo = (model.photos / "a.png").read_bytes()
    encoded = base64.b64encode(photo).decode()
    with serving(model.translator) as url:
        assert question(url, "a dog", encoded).status_code == 200
        assert started.wait(60) and holders()
        statuses = [question(url, "").status_code for _ in range(MAX_WAITING + 1)]
        may_end.set()
        assert statuses == [200] * MAX_WAITING + [503]
        assert "With the photograph" in get(f"{url}/gradio_api/queue/data?session_hash=s").text
        assert not holders()


def test_coloured_words_keep_the_translations_own_spelling():
    words = [WordEffect(*pair) for pair in (("l'", 1), ("eau", 2), ("?", 3), (".", 4))]
    stretches = [one for one in answer._stretches("L'eau .", words) if one[0]]
    assert stretches == [("L'", 1), ("eau", 2), (" ", None), (".", 4)]


def test_faults_at_the_start_are_named(model, capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert mmvnmt(f"serve --path {model.folder} --port {taken.getsockname()[1]}") == 1
    assert "Pass another --port" in capsys.readouterr().err
    assert mmvnmt(f"serve --path {model.folder} --port 0") == 1
    assert "--extractor-weights" in capsys.readouterr().err
    monkeypatch.delitem(sys.modules, "fairseq_mmvnmt.serving.server")
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert mmvnmt(f"serve --path {model.folder} --port 0") == 1
    assert "pip install '.[serve]'" in capsys.readouterr().err
