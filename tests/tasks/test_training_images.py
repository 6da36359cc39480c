"""What a model keeps of its training images: their mean, and some to stand in for none."""

import numpy as np
import torch

from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.portable.loading import load_bundle
from tests.helpers import WIDTH, build

CENTERED = "--arch mmvnmt --image-norm centered --stand-in-images 9"


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_a_saved_model_subtracts_the_mean_of_its_training_images(trained, corpus, data):
    training, new = (np.load(corpus / f"{split}.npy") for split in ("train", "test"))
    mean = unit(training[training.any(1)]).mean(0)
    fusion = load_bundle([trained(CENTERED, 2)], data).models[0].network.image
    images = Images(torch.from_numpy(new[:5]), torch.from_numpy(new[:5].any(1)))
    shown = fusion.prepared(images, torch.float32).features
    np.testing.assert_allclose(shown[:4], unit(unit(new[:4]) - mean), atol=1e-3)
    assert not shown[4].any()


def test_a_warm_start_keeps_its_parents_mean_and_finds_one_if_there_is_none(trained, data):
    def center(options):
        return build(data, f"{CENTERED} {options}")[1].network.image.center

    of_train, of_valid = center(""), center("--train-subset valid")
    assert not torch.allclose(of_train, of_valid)
    for parent, expected in (
        (trained(CENTERED, 2), of_train),
        (trained("--arch cgru", 2), of_valid),
    ):
        assert torch.equal(center(f"--train-subset valid --warm-start {parent}"), expected)
    assert torch.equal(center("--image-mode noise"), torch.zeros(WIDTH))


def test_only_a_missing_image_gets_a_stand_in_and_as_often_as_the_scale_says(trained, corpus, data):
    fusion = load_bundle([trained(CENTERED, 2)], data).models[0].network.image
    training = torch.from_numpy(np.load(corpus / "train.npy"))
    assert len(fusion.stand_ins.unique(dim=0)) == 9
    assert (fusion.stand_ins[:, None] == training[training.any(1)]).all(2).any(1).all()

    torch.manual_seed(0)
    present = torch.arange(1100) < 100
    given = Images(torch.randn(1100, WIDTH) * present[:, None], present)
    drawn = fusion.for_sampling(given, 0.3)
    assert torch.equal(drawn.features[:100], given.features[:100])
    assert 250 < drawn.present[100:].sum() < 350
    assert len(fusion.for_sampling(given, 1).features[100:].unique(dim=0)) == 9


def test_frozen_embeddings_stay_as_the_parent_had_them(trained):
    parent = trained("--arch cgru", 2)
    child = trained(f"--arch cgru --freeze-embeddings --warm-start {parent}", 2)
    before, after = (torch.load(path)["model"] for path in (parent, child))
    same = {name.split(".", 2)[2] for name in before if torch.equal(before[name], after[name])}
    assert same == {"source_embedding.weight", "decoder.embedding.weight", "decoder.word_bias"}
