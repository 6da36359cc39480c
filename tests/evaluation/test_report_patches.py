"""From photographs to selective attention, and on to the picture of where each word looks."""

import base64
import io
import json
import re

import numpy as np
import pytest
import timm
from PIL import Image

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.images.crop import Crop
from fairseq_mmvnmt.serving.answer import answers
from tests.helpers import SMALL_TRANSFORMER, mmvnmt, raw_corpus, write, write_photos

SOURCES, TARGETS = raw_corpus(40, seed=0)
NAMES = ["a.png", "b.png", "", "c.png"] * 10


@pytest.fixture(scope="module")
def folder(small_extractor, tmp_path_factory):
    folder, (name, weights) = tmp_path_factory.mktemp("looks"), small_extractor
    write_photos(folder, ["a.png", "b.png", "c.png"])
    for ending, lines in {"en": SOURCES, "de": TARGETS, "images": NAMES}.items():
        write(folder / f"text.{ending}", lines)
    line = f"train -s en -t de -o {folder}/model --extractor {name} --extractor-weights {weights}"
    for split in ("train", "valid"):
        line += f" --{split} {folder}/text --images {split}={folder}/text.images"
    line += f" --arch selective_attention {SMALL_TRANSFORMER} --image-norm centered --lr 5e-2"
    assert mmvnmt(f"{line} --updates 3 --cpu") == 0
    return folder


def attention_from_the_store(folder):
    translator = Translator.load(
        folder / "model", image_features=folder / "model.work/data/images.h5"
    )
    return translator.attention(SOURCES, TARGETS, [name or None for name in NAMES])


def test_a_photograph_gives_the_patches_that_training_extracted(folder, small_extractor):
    translator = Translator.load(folder / "model", extractor_weights=small_extractor[1])
    photos = [folder / "a.png", (folder / "b.png").read_bytes()]
    fresh, stored = (
        translator.attention(SOURCES[:2], TARGETS[:2], photos),
        attention_from_the_store(folder),
    )
    for ours, theirs in zip(fresh, stored, strict=False):
        assert ours.patches.shape == (len(ours.source), 25)
        np.testing.assert_allclose(ours.patches, theirs.patches, atol=1e-3)
    (served,) = answers(translator, SOURCES[1], photos[1])
    np.testing.assert_allclose(served.attention.patches, stored[1].patches, atol=1e-3)


def test_the_report_shades_each_patch_by_its_weight(folder, small_extractor):
    def report(options=""):
        line = f"evaluate -r {folder}/text.de --system one {folder}/text.de --path {folder}/model"
        line += f" --source {folder}/text.en --images {folder}/text.images --root {folder}"
        line += f" --extractor-weights {small_extractor[1]} --report {folder}/page.html"
        assert mmvnmt(f"{line} --top 3 --overwrite {options}") == 0
        return (folder / "page.html").read_text("utf-8").partition('id="looks"')[2]

    stored, drawn = attention_from_the_store(folder), report().partition("</section>")[0]
    sentences = drawn.split("<h3>Line ")[1:]
    assert sentences
    for sentence in sentences:
        expected = stored[int(sentence.partition("<")[0]) - 1].patches
        shades = re.findall(r"image/png;base64,([^\"]*)", sentence)
        for shade, weights in zip(shades, expected, strict=True):
            opacity = np.asarray(Image.open(io.BytesIO(base64.b64decode(shade))))[..., 1] / 255
            clear = (weights / weights.max()).reshape(5, 5)
            assert clear.min() < 0.9
            np.testing.assert_allclose(opacity, 0.75 * (1 - clear), atol=0.01)
    assert not report("--image-mode shuffled")  # it would be looking at another photograph


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_the_crop_is_the_part_that_timms_transform_keeps(mode, tmp_path):
    settings = {"input_size": (3, 64, 64), "crop_pct": 0.8, "crop_mode": mode}
    photo = Image.open(write_photos(tmp_path, ["a.png"]) / "a.png").resize((500, 300))
    transform = timm.data.create_transform(**settings, mean=(0, 0, 0), std=(1, 1, 1))
    ours = photo.crop(Crop.recorded(json.dumps(settings)).box(*photo.size)).resize((64, 64))
    assert np.abs(np.asarray(ours) / 255 - transform(photo).movedim(0, 2).numpy()).mean() < 0.02
    assert Crop.recorded("") is None
