import pytest
import torch

from tests.helpers import SMALL, TASK, TRAINING, fairseq, hypotheses, mmvnmt


def test_the_newest_checkpoints_are_averaged_into_one_that_translates(data, translate, tmp_path):
    options = TRAINING.replace("--no-epoch-checkpoints", "--save-interval-updates 5")
    line = f"{data} {TASK} --arch mmvnmt --criterion elbo {SMALL} {options} --save-dir {tmp_path}"
    fairseq("train", f"{line} --max-update 15 --disable-validation")
    assert mmvnmt(f"average {tmp_path} --last 3 -o {tmp_path}/mean.pt") == 0
    names = "_1_10", "1", "_2_15"
    members = [torch.load(tmp_path / f"checkpoint{name}.pt")["model"] for name in names]
    expected = {key: sum(weights[key] for weights in members) / 3 for key in members[0]}
    expected["network.image.absence_learnt"] = torch.tensor(True)
    torch.testing.assert_close(torch.load(tmp_path / "mean.pt")["model"], expected)
    assert len(hypotheses(translate(tmp_path / "mean.pt"))) == 21


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("--arch vnmt", "are different models"),
        ("--arch cgru -s de -t en", "are different models"),
        ("--arch cgru --readout lexical", "has --readout tanh, and this model lexical"),
        ("--arch cgru --seed 2", "have unrelated weights"),
    ],
)
def test_checkpoints_of_different_runs_are_refused(trained, tmp_path, capsys, other, message):
    assert mmvnmt(f"average {trained('--arch cgru')} {trained(other)} -o {tmp_path}/mean.pt") == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
