"""`--image-norm centered`, from a fresh start to a saved model."""

import numpy as np
import torch

from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.portable.loading import load_bundle
from tests.helpers import WIDTH, build

CENTERED = "--arch mmvnmt --image-norm centered"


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
