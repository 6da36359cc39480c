import functools
import json
from unittest import mock

import h5py
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from timm.data import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from torchvision.transforms import functional

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images import extractor
from fairseq_mmvnmt.images.extractor import Extractor
from fairseq_mmvnmt.images.extractor_names import full_name
from tests.helpers import mmvnmt, stored, write_photos

CLIP = "vit_base_patch32_clip_224.openai"
NAMES = [f"{i}.png" for i in range(7)]


@pytest.fixture
def extract(small_extractor, tmp_path):
    name, weights = small_extractor
    write_photos(tmp_path / "photos", NAMES)
    line = f"features extract {tmp_path}/photos --model {name} --weights {weights} --batch-size 2"
    return lambda output, more="": mmvnmt(f"{line} -o {tmp_path / output} {more}")


def test_features_equal_a_plain_timm_loop(extract, small_extractor, tmp_path):
    assert extract("images.h5") == 0
    network = timm.create_model(small_extractor[0], checkpoint_path=small_extractor[1]).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    found = stored(tmp_path / "images.h5")
    assert list(found) == NAMES
    for name, vector in found.items():
        maps = network.forward_features(transform(Image.open(tmp_path / "photos" / name))[None])
        np.testing.assert_allclose(vector, maps.mean((0, 2, 3)).detach(), atol=1e-5)
    with h5py.File(tmp_path / "images.h5") as file:
        assert file.attrs["extractor"].startswith("test_resnet.r160_in1k@")
        assert json.loads(file.attrs["preprocessing"])["input_size"] == [3, 160, 160]
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "images.h5"}


def test_a_stopped_run_goes_on_and_redoes_only_what_changed(extract, tmp_path, capsys):
    photos = tmp_path / "photos"
    good = (photos / "5.png").read_bytes()
    (photos / "5.png").write_bytes(good[:99])
    assert extract("images.h5") == 1
    assert "5.png is not a whole photograph" in capsys.readouterr().err
    assert not (tmp_path / "images.h5").exists()
    with (tmp_path / "images.h5.partial").open("ab") as journal:
        journal.write(b"half a record")

    (photos / "5.png").write_bytes(good)
    Image.new("RGB", (9, 9), "red").save(photos / "1.png")
    with mock.patch.object(extractor, "read_photo", wraps=extractor.read_photo) as read:
        assert extract("images.h5") == 0
    assert sorted(call.args[0].name for call in read.mock_calls) == ["1.png", "5.png", "6.png"]
    assert extract("afresh.h5") == 0
    resumed, afresh = (list(stored(tmp_path / f).values()) for f in ("images.h5", "afresh.h5"))
    np.testing.assert_allclose(resumed, afresh, atol=1e-5)


def test_an_unreadable_photograph_can_be_skipped(extract, tmp_path, caplog):
    (tmp_path / "photos/2.png").write_text("")
    assert extract("images.h5", "--skip-unreadable") == 0
    assert "2.png" in caplog.text
    assert list(stored(tmp_path / "images.h5")) == NAMES[:2] + NAMES[3:]


def test_vgg19_is_fc7_of_torchvisions_network(tmp_path):
    """With random weights: this holds the choice of layer, and not the pretrained values."""
    network = torchvision.models.vgg19().eval()
    torch.save(network.state_dict(), tmp_path / "vgg.pth")
    photo = write_photos(tmp_path, ["a.png"]) / "a.png"
    (vector,) = Extractor("vgg19", tmp_path / "vgg.pth")([photo])
    (tmp_path / "vgg.pth").unlink()

    network.classifier = network.classifier[:5]  # fc6, ReLU, dropout, fc7, ReLU
    pixels = torchvision.models.VGG19_Weights.IMAGENET1K_V1.transforms()(Image.open(photo))
    expected = network(pixels[None])[0].detach()
    assert vector.shape == (4096,)
    np.testing.assert_allclose(vector, expected, atol=1e-3 * expected.max().item())


def test_weights_that_do_not_fit_or_are_not_plain_are_refused(small_extractor, tmp_path):
    name, weights = small_extractor
    state = torch.load(weights)
    del state["conv1.0.weight"]
    torch.save(state, tmp_path / "partial.pth")
    with pytest.raises(InputError, match="do not fit"):
        Extractor(name, tmp_path / "partial.pth")
    torch.save({"weight": mock.sentinel.code}, tmp_path / "object.pth")
    with pytest.raises(InputError, match="plain weights"):
        Extractor(name, tmp_path / "object.pth")
    with pytest.raises(InputError, match="no model named"):
        Extractor("resnet5000")


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("clip", f"{CLIP}+projection"),
        (f"timm/{CLIP}", f"{CLIP}+projection"),
        (f"hf-hub:timm/{CLIP}@0123", f"{CLIP}+projection@0123"),
        ("vit_base_patch32_clip_quickgelu_224.openai", f"{CLIP}+projection"),
        (f"{CLIP}+projection", f"{CLIP}+projection"),
        (f"{CLIP}+unprojected", CLIP),
        ("timm/resnet50.tv_in1k", "resnet50.tv_in1k"),
        ("my_clip.v2", "my_clip.v2"),
    ],
)
def test_a_typed_name_becomes_the_recorded_one(typed, recorded):
    assert full_name(typed) == recorded


def test_a_clip_name_is_projected_unless_timm_has_imagenets_classes_or_nothing_there():
    for name in timm.list_pretrained("*clip*"):
        has_projection = timm.get_pretrained_cfg(name).num_classes not in (0, 1000, 11821)
        assert full_name(name).endswith("+projection") == has_projection, name
    with pytest.raises(InputError, match=r"which weights it has.* \.openai,"):
        Extractor("timm/vit_base_patch32_clip_224")


def test_clip_is_projected_and_a_name_recorded_without_the_mark_is_not(tmp_path):
    """On one random layer of CLIP's twelve."""
    create = functools.partial(timm.create_model, depth=1)
    weights, photo = tmp_path / "clip.pth", write_photos(tmp_path, ["a.png"]) / "a.png"
    gelu = create(CLIP, num_classes=512).eval()
    quick = create(CLIP, num_classes=512, act_layer="quick_gelu").eval()
    quick.load_state_dict(gelu.state_dict())
    torch.save(gelu.state_dict(), weights)
    with mock.patch.object(timm, "create_model", create):
        new = Extractor("clip", weights)
        again = Extractor.recorded(new.name, weights)
        old = Extractor.recorded(new.name.replace("+projection", ""), weights)

    def pixels(side):
        picture = functional.resize(Image.open(photo), side, Image.Resampling.BICUBIC)
        square = functional.to_tensor(functional.center_crop(picture, 224))
        return functional.normalize(square, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)[None]

    assert again.name == new.name == old.name.replace("@", "+projection@") != old.name
    for each in (new, again):
        np.testing.assert_allclose(each([photo]), quick(pixels(224)).detach(), atol=1e-5)
    unprojected = gelu.forward_features(pixels(248))[:, 0]
    np.testing.assert_allclose(old([photo]), unprojected.detach(), atol=1e-4)


def test_a_recorded_extractor_needs_the_same_weights(small_extractor, tmp_path):
    name, weights = small_extractor
    recorded = Extractor(name, weights).name
    assert Extractor.recorded(recorded, weights).name == recorded
    (tmp_path / "other.pth").write_bytes(b"other")
    for given in (None, tmp_path / "other.pth"):
        with pytest.raises(InputError, match="Pass its weights with --extractor-weights"):
            Extractor.recorded(recorded, given)
    with pytest.raises(InputError, match="Leave out --extractor-weights"):
        Extractor.recorded("resnet50.tv_in1k", weights)
    with pytest.raises(InputError, match="no model named 'clip'"):  # a user's name for an import
        Extractor.recorded("clip")


def test_multi30ks_photographs_find_their_official_rows(real_data, tmp_path):
    folder = real_data / "multi30k"
    names = (folder / "image_splits/test_2016_flickr.txt").read_text().split()
    here = [name for name in names if (folder / "images" / name).exists()][::10]
    (tmp_path / "list").write_text("\n".join(here))
    line = f"features extract {tmp_path}/list --root {folder}/images -o {tmp_path}/images.h5"
    assert mmvnmt(line) == 0
    official = np.load(folder / "features/test_2016_flickr-resnet50-avgpool.npy").astype("f4")
    official /= np.linalg.norm(official, axis=1, keepdims=True)
    found = stored(tmp_path / "images.h5")
    assert len(found) == 25
    assert [names[(official @ vector).argmax()] for vector in found.values()] == here
