"""No sentence is lost, and no image leaves its sentence."""

import pickle
import shutil
from unittest import mock

import h5py
import numpy as np
import pytest
import torch

from fairseq_mmvnmt.errors import InputError
from tests.helpers import WIDTH, batches, build, command, hypotheses, mmvnmt, write_corpus


def shown(samples, key="real"):
    """{sentence: the first number of its image}, which `write_corpus` sets to sentence + 1."""
    return {
        int(sentence): int(row[0])
        for sample in samples
        for sentence, row in zip(sample["id"], sample["net_input"]["images"][key], strict=True)
    }


def own_images(size):
    return {i: 0 if i % 5 == 4 else i + 1 for i in range(size)}


@pytest.fixture(scope="module")
def plain(corpus, tmp_path_factory):
    """A folder made by fairseq-preprocess, with a dictionary for each language."""
    folder = tmp_path_factory.mktemp("plain")
    splits = " ".join(f"--{split}pref {corpus}/{split}" for split in ("train", "valid", "test"))
    assert command(f"fairseq-preprocess -s en -t de {splits} --destdir {folder}").returncode == 0
    return folder


@pytest.mark.parametrize(("split", "size"), [("train", 203), ("valid", 27)])
@pytest.mark.parametrize("limit", [{"max_sentences": 16}, {"max_tokens": 200}])
def test_the_last_batch_is_never_dropped(data, split, size, limit):
    task, _, _ = build(data, "--arch cgru")
    samples = batches(task, split, required_batch_size_multiple=8, **limit)
    assert sorted(torch.cat([sample["id"] for sample in samples]).tolist()) == list(range(size))


@pytest.mark.parametrize("generator", ["fast", "fairseq"])
def test_fairseq_generate_translates_every_sentence(trained, translate, generator):
    output = translate(trained("--arch cgru"), f"--batch-size 16 --generator {generator}")
    assert list(hypotheses(output)) == list(range(21))


def test_shards_divide_the_sentences_among_them(trained, translate):
    options = "--batch-size 4 --num-shards 4 --shard-id"
    shards = [hypotheses(translate(trained("--arch cgru"), f"{options} {i}")) for i in range(4)]
    assert sorted(sentence for shard in shards for sentence in shard) == list(range(21))


@pytest.mark.parametrize("workers", [0, 2])
def test_images_follow_their_sentences_through_filtering_sorting_and_workers(data, workers, caplog):
    task, _, _ = build(data, "--arch mmvnmt")
    with caplog.at_level("INFO"):
        batches(task, "train")  # opens the store in this process, before any fork
    assert "163 of 203 sentences have an image" in caplog.text
    iterator = task.get_batch_iterator(
        task.dataset("train"),
        max_sentences=8,
        max_positions=(12, 12),
        ignore_invalid_inputs=True,
        num_workers=workers,
        num_shards=2,
        disable_iterator_cache=True,
    )
    found = shown(filter(None, iterator.next_epoch_itr()))
    assert 20 < len(found) < 100
    assert found.items() <= own_images(203).items()


def test_the_images_can_be_sent_to_a_spawned_worker(data):
    task, _, _ = build(data, "--arch mmvnmt")
    batches(task, "valid")
    images = pickle.loads(pickle.dumps(task.dataset("valid").images))
    assert images.arrays()["real"][:, 0].tolist() == list(own_images(27).values())


@pytest.mark.parametrize("npy", [False, True])
@pytest.mark.parametrize(("option", "repeats"), [("", 1), ("--upsample-primary 3", 3)])
def test_train1_and_upsampling_keep_the_images(tmp_path, npy, option, repeats):
    corpus = write_corpus(tmp_path / "corpus", {"train": 13, "train1": 9})
    splits = f"--train {corpus}/train --split train1={corpus}/train1"
    assert mmvnmt(f"prepare -s en -t de {splits} --features {corpus} -o {tmp_path}/data") == 0
    option += f" --image-features {corpus}" * npy
    task, _, _ = build(tmp_path / "data", f"--arch mmvnmt {option}")
    expected = [*own_images(13).values()] * repeats + [*own_images(9).values()]
    assert shown(batches(task, "train", combine=True)) == dict(enumerate(expected))


def test_each_epoch_of_a_sharded_corpus_has_its_own_folders_images(data, tmp_path):
    second = shutil.copytree(data, tmp_path / "second")
    with h5py.File(second / "images.h5", "r+") as file:
        file["features"][:] = -file["features"][:]
    task, _, _ = build(f"{data}:{second}", "--arch mmvnmt")
    for epoch, sign in ((1, 1), (2, -1), (3, 1)):
        task.load_dataset("train", epoch=epoch)
        samples = task.get_batch_iterator(task.dataset("train"), max_sentences=8).next_epoch_itr()
        assert shown(samples) == {i: sign * image for i, image in own_images(203).items()}

    (second / "dict.de.txt").write_text("other 1\n")
    with pytest.raises(InputError, match="Shards must share it"):
        build(f"{data}:{second}", "--arch mmvnmt")


def test_the_reverse_direction_reads_the_same_folder(data, corpus):
    task, _, _ = build(data, "--arch mmvnmt -s de -t en")
    assert shown(batches(task, "valid")) == own_images(27)
    source = task.src_dict.string(task.dataset("valid")[0]["source"], "sentencepiece")
    assert source == (corpus / "valid.de").read_text(encoding="utf-8").split("\n")[0]


def test_shuffled_gives_another_image_to_those_who_have_one(data):
    task, _, _ = build(data, "--arch mmvnmt --image-mode shuffled")
    found, own = shown(batches(task, "valid"), "shuffled"), own_images(27)
    assert sorted(found.values()) == sorted(own.values())
    assert all((found[i] == own[i]) == (own[i] == 0) for i in own)


def test_noise_changes_with_the_update_in_training_only(data):
    task, model, _ = build(data, "--arch mmvnmt --image-mode noise")
    sample = batches(task, "valid")[0]

    def noise(training, update):
        model.train(training).set_num_updates(update)
        fusion = model.network.image
        with mock.patch.object(fusion, "prepared", wraps=fusion.prepared) as seen:
            model(**sample["net_input"])
        return seen.call_args.args[0]

    assert noise(True, 1).present.tolist() == (sample["id"] % 5 != 4).tolist()
    assert not torch.equal(noise(True, 1).features, noise(True, 2).features)
    assert torch.equal(noise(False, 1).features, noise(False, 2).features)


def test_a_fairseq_preprocess_folder_takes_npy_files_or_a_store(plain, corpus, data):
    for features in (corpus, data / "images.h5"):
        task, _, _ = build(plain, f"--arch mmvnmt --image-features {features}")
        assert shown(batches(task, "valid")) == own_images(27)


def test_a_bare_store_is_matched_by_the_folders_image_list(plain, tmp_path):
    folder = shutil.copytree(plain, tmp_path / "data")
    with h5py.File(tmp_path / "bare.h5", "w") as file:
        file["features"], file["names"] = np.array([[7.0, 1], [9, 1]]), ["ü.jpg", "b.jpg"]
    task, _, _ = build(folder, f"--arch mmvnmt --image-features {tmp_path}/bare.h5")
    with pytest.raises(InputError, match=r"List them in .*valid\.images"):
        task.load_dataset("valid")
    (folder / "valid.images").write_text("b.jpg\nü.jpg#3\n\n" * 9, encoding="utf-8")
    assert shown(batches(task, "valid")) == dict(enumerate([9, 7, 0] * 9))


def test_text_models_need_no_features_and_mmvnmt_says_that_it_does(plain):
    for options in ("--arch vnmt", "--arch mmvnmt --image-mode none"):
        task, model, criterion = build(plain, options)
        assert criterion(model, batches(task, "valid")[0])[0].isfinite()
    with pytest.raises(InputError, match="no image features"):
        build(plain, "--arch mmvnmt")


def with_nan(features):
    features[3, 2] = np.nan
    return features


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: x[1:], r"valid has 27 sentences but .*valid\.npy has 26 rows"),
        (with_nan, r"valid\.npy: row 3 .* NaN"),
        (lambda x: x[:, 1:], f"{WIDTH - 1} wide, but the model takes features {WIDTH} wide"),
        (lambda x: x[:, :, None], "pool a grid first"),
        (lambda x: x.astype(object), "not a whole .npy array"),
    ],
)
def test_faulty_features_are_named(plain, corpus, tmp_path, damage, message):
    shutil.copy(corpus / "train.npy", tmp_path)
    np.save(tmp_path / "valid.npy", damage(np.load(corpus / "valid.npy")))
    task, _, _ = build(plain, f"--arch mmvnmt --image-features {tmp_path}")
    with pytest.raises(InputError, match=message):
        task.load_dataset("valid")
