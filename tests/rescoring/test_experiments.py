"""The keys of an experiment file that name rescoring's features."""

import re
from pathlib import Path

from tests.helpers import mmvnmt, write, write_photos

EXPERIMENT = """
contrastive.pairs = "pairs"
overrides.train.updates = 12

[corpus.toy]
source = "en"
target = "de"
splits.train.text = "${corpus}/train"
splits.valid = { text = "${corpus}/valid", images = "valid.images" }
splits.test = { text = "${corpus}/test", images = "test.images" }

[system.plain]
train = {}

[system.seeing]
rescore = ["plain"]
language-model = { updates = 500 }
photographs = "photos"
contrastive = "pairs"
tune = { image-text-model = "default", backward = "owner/name", languages = ["eng", "deu"] }
"""


def test_each_feature_reaches_its_command(corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_photos(Path("photos"), ["a.png"]), Path("pairs").mkdir()
    for name in ("pairs/src.en", "pairs/correct.de", "pairs/incorrect.de", "pairs/img.order"):
        write(name, ["a.png"])
    write("valid.images", []), write("test.images", []), write("e.toml", [EXPERIMENT])
    run = f"run e.toml --set corpus={corpus} -o work --dry-run"
    assert mmvnmt(run) == 0
    printed = capsys.readouterr().out
    (tune,), (apply,) = (re.findall(f"mmvnmt rescore {a} .*", printed) for a in ("tune", "apply"))
    assert re.search(r"mmvnmt train --language-model --data \S+ -t de --updates 12 ", printed)
    assert re.search(rf"mmvnmt translate .* -i {tmp_path}/pairs/src.en", printed)
    for options in (
        r"--language-model \S+/language_models/de\.\w+/model",
        rf"--contrastive {tmp_path}/pairs --contrastive-nbest \S+-contrastive-pairs/nbest",
        "--backward owner/name --image-text-model default --languages eng deu",
    ):
        assert re.search(options, tune)
    assert re.search(rf"--images \S+/photographs-test\S+ --root {tmp_path}/photos", apply)

    assert mmvnmt(f"{run} --set system.seeing.photographs=") == 1
    assert "an image-text-model needs photographs" in capsys.readouterr().err
