import pytest

from fairseq_mmvnmt.demo.corpus import write_corpus
from tests.helpers import SMALL, TASK, TRAINING, fairseq, mmvnmt


@pytest.fixture(scope="session")
def senses(tmp_path_factory):
    """A folder with the demo's `corpus`, its `data`, and a `model` that reads the image."""
    folder = tmp_path_factory.mktemp("senses")
    (corpus := folder / "corpus").mkdir()
    write_corpus(corpus, {"train": 1000, "valid": 40, "test": 40})
    splits = " ".join(f"--{split} {corpus}/{split}" for split in ("train", "valid", "test"))
    data = folder / "data"
    assert mmvnmt(f"prepare -s en -t de {splits} --features {corpus} --tokenized -o {data}") == 0
    fairseq(
        "train",
        f"{data} {TASK} {SMALL} {TRAINING} --arch mmvnmt --criterion elbo --lr 5e-3 --dropout 0 "
        f"--latent-hidden-size 32 --latent-dim 8 --image-embed-dim 16 --max-update 400 "
        f"--save-interval 99 --validate-interval 99 --save-dir {folder}",
    )
    assert mmvnmt(f"export --data {data} --path {folder}/checkpoint_last.pt -o {folder}/model") == 0
    return folder
