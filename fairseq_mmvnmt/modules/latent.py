"""The latent meaning z. It takes pooled vectors, and knows nothing of what made them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.kernels import Linear, at_least_float32
from fairseq_mmvnmt.modules.options import option, width

# With unit variance at first, z is mostly noise, and the decoder learns to ignore it.
_INITIAL_LOG_VARIANCE = -4.0


@dataclass(frozen=True)
class LatentOptions:
    latent_dim: int = width(64, "width of z")
    latent_hidden_size: int = width(256, "width of the prior's and posterior's u, and of h'_e")
    posterior: str = option(
        "relative",
        "whether q is measured from the prior, or is independent as in the paper",
        choices=["relative", "independent"],
    )
    posterior_reads: str = option(
        "encoder",
        "the mean state of a target encoder of its own, or just the target's mean embedding",
        choices=["encoder", "embeddings"],
    )


@dataclass(frozen=True)
class DiagonalGaussian:
    """A Gaussian over z for each sentence, in at least float32."""

    mean: Tensor  # (batch, latent)
    log_variance: Tensor  # (batch, latent)

    def sample(self, scale: float = 1) -> Tensor:
        """A reparameterised draw, with the deviation times `scale`: (batch, latent)."""
        if scale == 0:
            return self.mean
        return self.mean + scale * (self.log_variance / 2).exp() * torch.randn_like(self.mean)

    def log_density(self, z: Tensor) -> Tensor:
        """(batch, latent) -> (batch,)."""
        distance = (z - self.mean).square() * (-self.log_variance).exp()
        return -(distance + self.log_variance + math.log(2 * math.pi)).sum(1) / 2

    def placed_in(self, frame: "DiagonalGaussian") -> "DiagonalGaussian":
        """The distribution of z, if (z - frame's mean) / frame's deviation follows this one."""
        mean = frame.mean + (frame.log_variance / 2).exp() * self.mean
        return DiagonalGaussian(mean, frame.log_variance + self.log_variance)

    def kl_to(self, other: "DiagonalGaussian") -> Tensor:
        """KL(self ‖ other) in nats: (batch, latent), not yet summed over dimensions."""
        log_ratio = self.log_variance - other.log_variance
        distance = (self.mean - other.mean).square() * (-other.log_variance).exp()
        return (log_ratio.expm1() - log_ratio + distance) / 2


class GaussianNetwork(nn.Module):
    """u = tanh(W [inputs] + b); μ and log σ² are affine in u.

    W is kept as one block for each named input, so that a warm start can add an input.
    """

    def __init__(self, inputs: Mapping[str, int], hidden: int, latent: int) -> None:
        super().__init__()
        self.inputs = nn.ModuleDict(
            {name: Linear(size, hidden, bias=False) for name, size in inputs.items()}
        )
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.mean = Linear(hidden, latent)
        self.log_variance = Linear(hidden, latent)
        nn.init.zeros_(self.log_variance.weight)
        nn.init.constant_(self.log_variance.bias, _INITIAL_LOG_VARIANCE)

    def forward(self, vectors: Mapping[str, Tensor]) -> DiagonalGaussian:
        """Reads its own inputs, each (batch, width), out of `vectors`."""
        terms = [layer(vectors[name]) for name, layer in self.inputs.items()]
        u = sum(terms, self.bias).tanh()
        return DiagonalGaussian(
            at_least_float32(self.mean(u)), at_least_float32(self.log_variance(u))
        )


class Latent(nn.Module):
    """p(z | x, π), q(z | x, y, π), and z's way into a decoder.

    In the paper q is independent of p. The quickest way to shrink the KL is then for both to
    ignore their inputs, the image among them. A `relative` q is measured from p, in p's
    deviations. The KL does not pull on p at all, and p learns from reconstruction directly.
    """

    def __init__(
        self,
        options: LatentOptions,
        prior_inputs: Mapping[str, int],
        posterior_inputs: Mapping[str, int],
        output: int,
    ) -> None:
        super().__init__()
        hidden, latent = options.latent_hidden_size, options.latent_dim
        self.width, self.relative = latent, options.posterior == "relative"
        self.prior = GaussianNetwork(prior_inputs, hidden, latent)
        self.posterior = GaussianNetwork(posterior_inputs, hidden, latent)
        self.meaning = Linear(latent, hidden)
        self.to_decoder = Linear(hidden, output, bias=False)
        if self.relative:  # q starts equal to p
            nn.init.zeros_(self.posterior.mean.weight)
            nn.init.zeros_(self.posterior.log_variance.bias)

    def forward(self, vectors: Mapping[str, Tensor]) -> tuple[DiagonalGaussian, DiagonalGaussian]:
        """p and q."""
        prior, posterior = self.prior(vectors), self.posterior(vectors)
        return prior, posterior.placed_in(prior) if self.relative else posterior

    def for_decoder(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        """h'_e = tanh(W z + b), times the decoder's weight for it: (batch, output)."""
        return self.to_decoder(self.meaning(z.to(dtype)).tanh())

    def start_without_effect(self, new_weights: Collection[str]) -> None:
        """Zeroes the weights through which something new reaches what was trained."""
        junctions = {"to_decoder.weight"} & set(new_weights) or new_weights
        for name in junctions:
            nn.init.zeros_(self.get_parameter(name))
