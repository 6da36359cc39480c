"""A batch's loss and gradients as one CUDA graph, which is replayed for every batch of its shape.

These models are so small that a GPU finishes each operation long before Python can launch the
next. A graph launches all of an update's thousand or so operations at once.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.kernels import without_autocast, working_precision
from fairseq_mmvnmt.modules.network import Network
from fairseq_mmvnmt.modules.objective import Losses, LossOptions, elbo_terms
from fairseq_mmvnmt.text.vocabulary import PAD

_MOST_GRAPHS = 1000  # further shapes run without one


def fits_graphs(network: Network, options: LossOptions) -> bool:
    """A part's own class must say so: a subclass may have added a wait for the GPU."""
    parts = [part for part in (network.backbone, network.image) if part is not None]
    return (
        all(vars(type(part)).get("fits_cuda_graphs") for part in parts)
        and options.lottery is None
        and options.kl_weight == 1  # a graph would hold one update's
        and working_precision(network) is not torch.float16  # its loss is scaled afterwards
        and not torch.distributed.is_initialized()
    )


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]  # what a replay reads
    losses: Losses  # and what it writes, beside the gradient


class LossGraphs:
    """Stands in for `elbo_terms` in training one network. Only `total` has a gradient."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._captured: dict[Hashable, _Captured] = {}
        self._gradient = torch.empty(0)  # of all weights, end to end

    def __call__(
        self,
        network: Network,
        source: Tensor,
        images: Images | None,
        previous: Tensor,
        target: Tensor,
        options: LossOptions,
    ) -> Losses:
        inputs = [
            F.pad(source, (_spare(source), 0), value=PAD),
            *(F.pad(tokens, (0, _spare(tokens)), value=PAD) for tokens in (previous, target)),
            *(images or ()),
        ]
        key = options, working_precision(network), *(x.shape for x in inputs)
        if key not in self._captured:
            # A shape's first batch loads its kernels, and shows whether a graph is worth making.
            if key not in self._seen or len(self._captured) == _MOST_GRAPHS:
                self._seen.add(key)
                return _Objective(network)(inputs, options)
            self._captured[key] = self._capture(network, inputs, options)
        graph, read, losses = self._captured[key]
        for place, tensor in zip(read, inputs, strict=True):
            place.copy_(tensor)
        graph.replay()
        copies: Any = [None if part is None else part.clone() for part in losses]
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        total = _WithGradient.apply(losses.total, self._gradient, *weights)
        return Losses(*copies)._replace(total=total)

    def _capture(self, network: Network, inputs: list[Tensor], options: LossOptions) -> _Captured:
        objective, read = _Objective(network), [tensor.clone() for tensor in inputs]
        # Autograd ties a weight to the stream on which it was first used, so these are new ones.
        weights = {
            name: weight.detach().requires_grad_()
            for name, weight in objective.named_parameters()
            if weight.requires_grad
        }
        if not self._captured:
            self._gradient = torch.cat([weight.detach().flatten() for weight in weights.values()])
        pool = next((one.graph.pool() for one in self._captured.values()), None)
        graph = torch.cuda.CUDAGraph()
        # The data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            losses = torch.func.functional_call(
                objective, weights, (read, options), tie_weights=False
            )
            with without_autocast(self._gradient.device):
                gradients = torch.autograd.grad(
                    losses.total, list(weights.values()), materialize_grads=True
                )
                torch.cat([gradient.flatten() for gradient in gradients], out=self._gradient)
        written: Any = [None if part is None else part.detach() for part in losses]
        return _Captured(graph, read, Losses(*written))


def _spare(tokens: Tensor) -> int:
    """Columns of padding, at most an eighth more, that let near lengths share a graph."""
    length = tokens.size(1)
    return -length % (1 << max(1, length.bit_length() - 4))


class _Objective(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: list[Tensor], options: LossOptions) -> Losses:
        source, previous, target, *image = inputs
        images = Images(*image) if image else None
        return elbo_terms(self.network, source, images, previous, target, options)


class _WithGradient(torch.autograd.Function):
    """A loss whose gradient for `weights` is known already."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradient: Tensor, *weights: Tensor) -> Tensor:
        ctx.gradient, ctx.shapes = gradient.clone(), [weight.shape for weight in weights]
        return loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        parts = (ctx.gradient * d_loss).split([shape.numel() for shape in ctx.shapes])
        return None, None, *map(Tensor.view, parts, ctx.shapes)
