import random

import pytest
import torch

from fairseq_mmvnmt.data.masking import SourceMask, self_contained
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.vocabulary import EOS, PAD, Vocabulary
from tests.helpers import hypotheses


def masked(spec, lines, seed=1, update=0):
    vocabulary = Vocabulary(["<s>", "<pad>", "</s>", "<unk>", *sorted({*" ".join(lines).split()})])
    mask = SourceMask(spec, vocabulary)
    rows = (mask([PAD, *vocabulary.numbers(line.split()), EOS], seed, update) for line in lines)
    return [" ".join(vocabulary.symbols[t] for t in row if t not in (PAD, EOS)) for row in rows]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("▁a ▁do g ▁run n ing ▁fast", "▁a ▁do g <unk> <unk>"),
        ("a do@@ g run@@ n@@ ing fast", "a do@@ g <unk> <unk>"),
        ("a dog running fast", "a dog <unk> <unk>"),
        ("▁a ▁ ö l ▁x", "▁a ▁ ö l <unk>"),
        ("", ""),
    ],
)
def test_each_hidden_word_is_one_token_in_any_kind_of_subwords(line, expected):
    assert masked("first:2", [line, "a"]) == [expected, "a"]


def test_a_word_list_matches_whole_words_in_any_case(tmp_path):
    (tmp_path / "colours").write_bytes("\ufeffred\r\n\r\ngrün\r\n${x}".encode())
    spec = self_contained(f"words:{tmp_path}/colours")
    assert "$" not in spec  # omegaconf would read it as a reference
    assert masked(spec, ["▁R ed , ▁red dish ▁gr ün"]) == ["<unk> ▁red dish <unk>"]


def test_a_word_list_sees_through_case_marks():
    assert masked("list:t-shirt", ["▁t \ufdd1 - shirt ▁t"]) == ["<unk> ▁t"]


def test_random_masks_follow_the_rate_seed_and_update_but_not_the_batch():
    draws = random.Random(0)
    lines = [" ".join(draws.choices("abcdefgh", k=10)) for _ in range(200)]
    first = masked("random:0.3", lines)
    assert 0.26 < " ".join(first).count("<unk>") / 2000 < 0.34
    assert masked("random:0.3", lines[:7]) == first[:7]
    assert masked("random:0.3", lines, seed=2) != first != masked("random:0.3", lines, update=1)


@pytest.mark.parametrize("spec", ["first", "first:-1", "random:1.5", "last:2", "list:"])
def test_a_faulty_mask_is_refused(spec):
    with pytest.raises(InputError, match="--source-mask must be"):
        masked(spec, ["a"])


@pytest.mark.parametrize("generator", ["fast", "fairseq"])
def test_generation_defaults_to_the_mask_of_training(trained, translate, generator):
    path = trained("--arch vnmt --source-mask first:1")
    default, same, whole = (
        hypotheses(translate(path, f"--generator {generator} --score-reference {option}"))
        for option in ("", "--source-mask first:1", "--source-mask none")
    )
    assert default == same != whole
    assert len(hypotheses(translate(path, f"--generator {generator}"))) == 21


def test_a_warm_start_keeps_the_mask(trained):
    path = trained(f"--arch mmvnmt --warm-start {trained('--arch vnmt --source-mask first:1')}", 1)
    assert torch.load(path)["cfg"]["model"]["trained_source_mask"] == "first:1"
