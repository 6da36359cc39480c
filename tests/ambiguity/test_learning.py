"""A model trained on the new pairs follows the image, unless the text says otherwise."""

import numpy as np

from fairseq_mmvnmt.inference.translator import Translator
from tests.helpers import SMALL, TASK, TRAINING, fairseq, mmvnmt, write

TABLE = """
languages = ["en", "de"]
readings.masculine = {source = ["a man"], target = ["ein mann"]}
readings.feminine = {source = ["a woman"], target = ["eine frau"]}
frames = {"a {}" = ["ein {}", "eine {}"], "a male {}" = ["ein {}", ""]}
words = {cook = ["koch", "köchin"]}
"""
PEOPLE = [("a man", "ein mann"), ("a woman", "eine frau")]
PEOPLE += [("a cook", "ein koch"), ("a female cook", "eine köchin")]  # so that each is one subword
VERBS = [("sleeps", "schläft"), ("laughs", "lacht"), ("reads", "liest")]


def test_the_image_decides_the_text_wins_and_draws_give_both_readings(tmp_path):
    pairs = [(*PEOPLE[n % 4], *VERBS[n % 3]) for n in range(60)]
    write(tmp_path / "train.en", [f"{who} {does}" for who, _, does, _ in pairs])
    write(tmp_path / "train.de", [f"{who} {does}" for _, who, _, does in pairs])
    names = write(tmp_path / "names", range(60))
    vectors = np.random.default_rng(0).normal(20, 0.2, size=(62, 6)).astype(np.float32)
    vectors[1::2, 0] += 2  # small beside what all images share
    np.save(tmp_path / "vectors.npy", vectors[:60])
    data, table, new = tmp_path / "data", write(tmp_path / "t.toml", [TABLE]), tmp_path / "new"
    for command in (
        f"prepare -s en -t de -o {data} --train {tmp_path}/train --images train={names} "
        f"--features {tmp_path}/vectors.npy --feature-names {names} --vocab-size 400",
        f"ambiguate {table} --train {tmp_path}/train --images {names} "
        f"--image-features {data}/images.h5 --pairs 600 -o {new}",
        f"prepare -s en -t de -o {data} --split train1={new} --images train1={new}.images",
    ):
        assert mmvnmt(command) == 0
    fairseq(
        "train",
        f"{data} {TASK} {SMALL} {TRAINING} --arch mmvnmt --criterion elbo --dropout 0 "
        "--latent-hidden-size 16 --image-embed-dim 16 "
        "--image-norm centered --stand-in-images 15 "
        f"--max-update 300 --disable-validation --save-interval 99 --save-dir {tmp_path}",
    )

    translator = Translator.load(tmp_path / "checkpoint_last.pt", data, tokenized=True)
    man, woman = vectors[60:]
    sentences = ["a cook reads", "a cook reads", "a male cook reads", "a woman reads"]
    readings = ["ein koch liest", "eine köchin liest"]
    translations = translator.translate(sentences, [man, woman, woman, man])
    assert translations == [*readings, readings[0], "eine frau liest"]
    (draws,) = translator.sample(sentences[:1], count=12)
    assert {draw.text for draw in draws} == set(readings)
