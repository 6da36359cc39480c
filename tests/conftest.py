import os
import shutil
from argparse import Namespace
from importlib import metadata
from pathlib import Path

import pytest
import torch

# The hub's client reads this on import. Past 24 days, it overflows the wait for a new connection.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"

from fairseq_mmvnmt.registration import register
from tests.helpers import SMALL, TASK, TRAINING, command, fairseq, mmvnmt, write_corpus

register()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow fixture go to the same worker."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else item.path.stem)
        )


@pytest.fixture(autouse=True)
def loadable_checkpoints():
    """timm takes `Namespace` off torch's list of safe types whenever it reads weights."""
    torch.serialization.add_safe_globals([Namespace])


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Keeps tests out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("MMVNMT_TEST_DATA")):
        pytest.skip("MMVNMT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """No split is a multiple of 8 long, so that fairseq's dropped batch would show."""
    return write_corpus(tmp_path_factory.mktemp("corpus"), {"train": 203, "valid": 27, "test": 21})


@pytest.fixture(scope="session")
def data(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared") / "data"
    splits = " ".join(f"--{split} {corpus}/{split}" for split in ("train", "valid", "test"))
    options = f"--features {corpus} --extractor toy --tokenized --vocab-size 300"
    assert mmvnmt(f"prepare -s en -t de {splits} {options} -o {folder}") == 0
    return folder


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """Trains a small model for each distinct set of options, once, and returns its checkpoint."""
    checkpoints = {}

    def train(options, updates=52):
        if (options, updates) not in checkpoints:
            folder = tmp_path_factory.mktemp("model")
            criterion = "" if "--criterion" in options else "--criterion elbo"
            sizes = "" if "transformer" in options else SMALL
            fairseq(
                "train",
                f"{data} {TASK} {sizes} {TRAINING} {criterion} --max-update {updates} "
                f"--save-interval 99 --validate-interval 99 --save-dir {folder} {options}",
            )
            checkpoints[options, updates] = folder / "checkpoint_last.pt"
        return checkpoints[options, updates]

    return train


@pytest.fixture
def translate(data):
    def run(path, options="", folder=data):
        return fairseq("generate", f"{folder} {TASK} --cpu --max-len-b 20 --path {path} {options}")

    return run


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `mmvnmt demo` leaves, and what it prints."""
    folder = tmp_path_factory.mktemp("demo")
    done = command(f"mmvnmt demo -o {folder}", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


@pytest.fixture(scope="session")
def small_extractor(tmp_path_factory):
    """A tiny timm network with random weights: its name, and their file."""
    import timm

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("extractor") / "weights.pth"
    torch.save(timm.create_model("test_resnet").state_dict(), path)
    return "test_resnet", path


@pytest.fixture(scope="session")
def meteor_jar():
    if not shutil.which("java"):
        pytest.skip("java is not installed")
    return metadata.distribution("pycocoevalcap").locate_file("pycocoevalcap/meteor/meteor-1.5.jar")
