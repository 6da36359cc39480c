"""A small model that takes photographs, and whose scores depend on them."""

import torch

from fairseq_mmvnmt.portable.exported import export
from fairseq_mmvnmt.portable.loading import load_bundle
from tests.helpers import SMALL, TASK, TRAINING, fairseq, mmvnmt, write_corpus, write_photos


def train_photo_model(folder, extractor):
    """The exported model's folder. `extractor` is a name and a file of weights."""
    name, weights = extractor
    write_photos(folder / "photos", ["a.png", "b.png"])
    write_corpus(folder / "text", {"train": 200})
    (folder / "list").write_text("a.png\nb.png\n" * 100)
    store, data = folder / "images.h5", folder / "data"
    extract = f"features extract {folder}/photos --model {name} --weights {weights} -o {store}"
    images = f"--images train={folder}/list --features {store}"
    assert mmvnmt(extract) == 0
    assert mmvnmt(f"prepare -s en -t de --train {folder}/text/train {images} -o {data}") == 0
    options = "--arch mmvnmt --criterion elbo --max-update 120 --disable-validation"
    saving = f"--save-interval 99 --save-dir {folder}"
    fairseq("train", f"{data} {TASK} {SMALL} {TRAINING} {options} {saving}")

    bundle = load_bundle([folder / "checkpoint_last.pt"], data)
    network = bundle.models[0].network
    with torch.no_grad():  # training found no use for the image
        torch.manual_seed(0)
        for weight in network.latent.parameters():
            weight.normal_(std=0.08)
    export(bundle, folder / "model", overwrite=False)
    return folder / "model"
