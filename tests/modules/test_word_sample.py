import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss

from fairseq_mmvnmt.modules.softmax_loss import SoftmaxLoss
from fairseq_mmvnmt.modules.word_sample import WordLottery, chances_from


def test_over_many_samples_the_loss_and_its_gradients_are_the_whole_softmaxs():
    torch.manual_seed(0)
    counts = torch.tensor([10**6] * 5 + [0] * 400 + [200] * 400)
    leaves = [(torch.randn(shape) / 2).requires_grad_() for shape in ((1, 3, 4), (805, 4), (805,))]
    (readout, weight, bias), targets = leaves, torch.tensor([550, 2, 40])
    log_probs = (readout[0] @ weight.t() + bias).log_softmax(1)
    exact, _ = label_smoothed_nll_loss(log_probs, targets, 0.5)
    losses = []
    for seed in range(600):
        sample = WordLottery(chances_from(counts), seed).draw(targets)
        assert sample.words[:5].tolist() == [0, 1, 2, 3, 4]
        assert len(sample.words) < 280
        some = *sample.narrowed(weight, bias, targets), sample.stands_for
        losses.append(SoftmaxLoss.apply(readout, *some, targets >= 0, 0.5, 0)[0])
    mean = torch.stack(losses).mean()
    assert abs(mean - exact) < 0.005 * exact
    for ours, whole in zip(*(torch.autograd.grad(x, leaves) for x in (mean, exact)), strict=True):
        assert (ours - whole).norm() < 0.02 * whole.norm()
