import torch
from torch.testing import assert_close

from fairseq_mmvnmt.modules.word_sample import WordSample, chances_from


def test_a_sample_keeps_the_targets_logits_and_estimates_the_sum_without_bias():
    torch.manual_seed(0)
    counts = torch.tensor([10**6] * 5 + [0] * 100 + [200] * 100)
    weight, bias, readout = torch.randn(205, 4) / 2, torch.randn(205) / 2, torch.randn(3, 4)
    targets, whole = torch.tensor([150, 2, 40]), readout @ weight.t() + bias
    sums, sizes = [], []
    for _ in range(600):
        sample = WordSample.draw(chances_from(counts), targets)
        some_weight, some_bias, places = sample.narrowed(weight, bias, targets)
        logits = readout @ some_weight.t() + some_bias
        assert sample.words[:5].tolist() == [0, 1, 2, 3, 4]
        sums.append(logits.exp().sum(1))
        sizes.append(len(sample.words))
    assert_close(logits[range(3), places], whole[range(3), targets])
    assert_close(torch.stack(sums).mean(0), whole.exp().sum(1), rtol=0.04, atol=0)
    assert max(sizes) < 90
