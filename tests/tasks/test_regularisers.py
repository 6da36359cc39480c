"""`--both-directions` and `--word-dropout`."""

from unittest import mock

import pytest
import torch

from fairseq_mmvnmt.errors import InputError
from tests.helpers import EOS, PAD, UNK, batches, build, moved_right


def read_in_update(data, options, update):
    """A training batch, the inputs that the criterion got for it, and the encoder's tokens."""
    task, model, criterion = build(data, f"--arch mmvnmt {options}")
    sample, backbone = batches(task, "train", max_sentences=200)[0], model.network.backbone
    with (
        mock.patch.object(criterion, "forward", wraps=criterion.forward) as given,
        mock.patch.object(backbone, "embed", wraps=backbone.embed) as embed,
    ):
        task.train_step(sample, model, criterion, mock.Mock(), update)
    return sample, given.call_args.args[1], embed.call_args.args[0]


def unpadded(tokens):
    return [row[row != PAD].tolist() for row in tokens]


@pytest.mark.parametrize("update", [2, 5])
def test_only_the_first_updates_odd_batches_are_reversed(data, update):
    sample, given, _ = read_in_update(data, "--both-directions 4", update)
    assert given["target"].equal(sample["target"])


def test_a_reversed_batch_keeps_each_pair_with_its_image(data):
    sample, given, _ = read_in_update(data, "--both-directions 4", 3)
    before, after = sample["net_input"], given["net_input"]
    assert unpadded(after["src_tokens"]) == unpadded(sample["target"])
    assert unpadded(given["target"]) == unpadded(before["src_tokens"])
    assert (given["target"][:, 0] != PAD).all()
    assert after["prev_output_tokens"].equal(moved_right(given["target"]))
    assert after["images"]["real"].equal(before["images"]["real"])
    assert given["ntokens"] == (given["target"] != PAD).sum()


def test_both_directions_need_one_dictionary(data):
    task, _, _ = build(data, "--arch cgru --both-directions 4")
    other = type(task.source_dictionary)()
    with pytest.raises(InputError, match="one dictionary"):
        type(task)(task.cfg, task.source_dictionary, other)


def test_both_directions_are_refused_for_a_stock_model(data):
    with pytest.raises(InputError, match="--both-directions needs one of this plugin's"):
        build(data, "--arch lstm --criterion cross_entropy --both-directions 4", sizes="")


def test_word_dropout_hides_its_share_of_words_but_no_end_and_no_padding(data):
    torch.manual_seed(0)
    sample, _, read = read_in_update(data, "--word-dropout 0.3", 0)
    source = sample["net_input"]["src_tokens"]
    assert [(read == kept).sum() for kept in (PAD, EOS)] == [
        (source == k).sum() for k in (PAD, EOS)
    ]
    assert (read == UNK).sum() / (source > UNK).sum() == pytest.approx(0.3, abs=0.05)
