"""The terms of the evidence lower bound, for any network."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.kernels import without_autocast
from fairseq_mmvnmt.modules.network import Network
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.modules.softmax_loss import SoftmaxLoss, target_log_probs
from fairseq_mmvnmt.modules.word_sample import WordSample
from fairseq_mmvnmt.text.vocabulary import PAD

ACTIVE_NATS = 0.01  # a dimension of z is active if its mean KL is above this


class LossOptions(NamedTuple):
    samples: int = 1  # L
    smoothing: float = 0
    prior_nll: bool = False  # costs one more pass of the decoder
    word_chances: Tensor | None = None  # (vocabulary,) for a sampled softmax; see `word_sample.py`


class Losses(NamedTuple):
    """Sums over the batch, in nats."""

    smoothed: Tensor  # `reconstruction` with label smoothing; the one with a gradient
    reconstruction: Tensor  # -(1/L) Σ_l log p(y | x, z_l), with z_l from q
    kl: Tensor  # (latent,) KL(q ‖ p) for each dimension; empty with no latent variable
    prior_nll: Tensor | None  # -log p(y | x, z), with z the prior's mean
    gate: Tensor | None  # the sum of the gate over source tokens with an image, and their number


def elbo_terms(
    network: Network,
    source: Tensor,
    images: Images | None,
    previous: Tensor,
    target: Tensor,
    options: LossOptions,
) -> Losses:
    """Tokens are (batch, length), and `previous` is `target` moved right."""
    # The decoder wants the longest target first; tokens are the cheapest thing to reorder.
    order = target.ne(PAD).sum(1).argsort(descending=True, stable=True)
    source, previous, target = source[order], previous[order], target[order]
    if images is not None:
        images = Images(*(part[order] for part in images))
    packing = Packing.of(target.ne(PAD))
    words = target.flatten()[packing.forwards]

    def reconstruct(memory: Memory) -> tuple[Tensor, Tensor]:
        with without_autocast(target.device):
            readout = network.backbone.teacher_force(previous, packing, memory).readout
            scored: tuple[Tensor, ...] = (*network.backbone.softmax_layer(), words)
            if not torch.is_grad_enabled():
                nll = -target_log_probs(readout, *scored).sum()
                return nll, nll  # smoothing only matters to a gradient
            if options.word_chances is not None:
                scored = WordSample.draw(options.word_chances, words).narrowed(*scored)
            return SoftmaxLoss.apply(readout, *scored, options.smoothing)

    encoded, prior, posterior, image_use = network.encode(source, images, target)
    gates = image_use.gate_totals() if image_use else None
    gate = None if gates is None else gates.sum(0)
    memory = network.memory_of(encoded)
    if prior is None or posterior is None:
        smoothed, nll = reconstruct(memory)
        return Losses(smoothed, nll, nll.new_zeros(0), nll, gate)

    draws = [
        torch.stack(reconstruct(network.with_latent(memory, posterior.sample())))
        for _ in range(options.samples)
    ]
    smoothed, nll = torch.stack(draws).mean(0)
    prior_nll = None
    if options.prior_nll:
        # Measuring must not change the dropout of what is trained next.
        with torch.no_grad(), torch.random.fork_rng([target.device] if target.is_cuda else []):
            _, prior_nll = reconstruct(network.with_latent(memory, prior.mean))
    return Losses(smoothed, nll.detach(), posterior.kl_to(prior).sum(0), prior_nll, gate)
