"""The terms of the evidence lower bound, for any network."""

from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_mmvnmt.modules.backbone import Memory
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.kernels import at_least_float32, without_autocast
from fairseq_mmvnmt.modules.network import Network
from fairseq_mmvnmt.modules.packing import Packing
from fairseq_mmvnmt.modules.softmax_loss import SoftmaxLoss, target_log_probs
from fairseq_mmvnmt.modules.word_sample import WordLottery
from fairseq_mmvnmt.text.vocabulary import EOS, PAD, UNK

ACTIVE_NATS = 0.01  # a dimension of z is active if its mean KL is above this


class LossOptions(NamedTuple):
    samples: int = 1  # L
    smoothing: float = 0
    prior_nll: bool = False  # costs one more pass of the decoder
    lottery: WordLottery | None = None  # for a sampled softmax
    kl_weight: float = 1
    free_bits: float = 0  # nats for each dimension and sentence
    r_drop: float = 0  # α of Liang et al. (2021); above 0, each sentence is run twice
    word_dropout: float = 0  # the share of the words read that become <unk>


class Losses(NamedTuple):
    """Sums over the batch, in nats."""

    smoothed: Tensor  # `reconstruction` with label smoothing, and R-Drop's term
    reconstruction: Tensor  # -(1/L) Σ_l log p(y | x, z_l), with z_l from q
    kl: Tensor  # (latent,) KL(q ‖ p) for each dimension; empty with no latent variable
    prior_nll: Tensor | None  # -log p(y | x, z), with z the prior's mean
    gate: Tensor | None  # the sum of the gate over source tokens with an image, and their number
    total: Tensor  # what training minimises: `smoothed`, and the KL that is paid for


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
    if images is not None:
        images = Images(*(part[order] for part in images))
    sentences, copies = target.size(0), 2 if options.r_drop else 1
    order = order.repeat_interleave(copies)  # so a token's copies are adjacent rows too
    source, previous = (_with_unknowns(x[order], options.word_dropout) for x in (source, previous))
    target = target[order]
    packing = Packing.without_waiting(target.ne(PAD))
    words = target.flatten()[packing.forwards].view(-1, copies)
    counted = words != PAD

    def reconstruct(memory: Memory) -> tuple[Tensor, Tensor]:
        with without_autocast(target.device):
            readout = network.backbone.teacher_force(previous, packing, memory).readout
            layer = network.backbone.softmax_layer()
            if not torch.is_grad_enabled():
                log_probs = target_log_probs(readout, *layer, words.flatten())
                nll = -log_probs.where(counted.flatten(), 0).sum() / copies
                return nll, nll  # smoothing only matters to a gradient
            scored: tuple[Tensor, ...] = (*layer, words[:, 0].contiguous())
            stands_for = at_least_float32(torch.ones_like(layer[1]))
            if options.lottery is not None:
                sample = options.lottery.draw(scored[2])
                scored, stands_for = sample.narrowed(*scored), sample.stands_for.to(stands_for)
            by_copy = readout.unflatten(0, words.shape).transpose(0, 1)
            weights = options.smoothing, options.r_drop
            return SoftmaxLoss.apply(by_copy, *scored, stands_for, counted[:, 0], *weights)

    encoded, prior, posterior, image_use = network.encode(source, images, target)
    gates = image_use.gate_totals() if image_use else None
    gate = None if gates is None else gates.sum(0)
    memory = network.memory_of(encoded)
    if prior is None or posterior is None:
        smoothed, nll = reconstruct(memory)
        return Losses(smoothed, nll, nll.new_zeros(0), nll, gate, smoothed)

    draws = [
        torch.stack(reconstruct(network.with_latent(memory, posterior.sample())))
        for _ in range(options.samples)
    ]
    smoothed, nll = torch.stack(draws).mean(0)
    prior_nll = None
    if options.prior_nll:
        # Measuring must not change the dropout of what is trained next. A graph cannot fork.
        forked = target.is_cuda and not torch.cuda.is_current_stream_capturing()
        with torch.no_grad(), torch.random.fork_rng([target.device] if forked else []):
            _, prior_nll = reconstruct(network.with_latent(memory, prior.mean))
    kl = posterior.kl_to(prior).sum(0) / copies
    paid = options.kl_weight * kl.clamp(min=options.free_bits * sentences).sum()
    return Losses(smoothed, nll.detach(), kl, prior_nll, gate, smoothed + paid)


def _with_unknowns(tokens: Tensor, share: float) -> Tensor:
    if not share:
        return tokens
    drawn = torch.rand(tokens.shape, device=tokens.device) < share
    return tokens.masked_fill(drawn & (tokens != PAD) & (tokens != EOS), UNK)
