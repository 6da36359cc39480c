"""Whether a new model would be the same once loaded again, found out before it is trained."""

import json

import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.image import ImageFusion, Images
from fairseq_mmvnmt.modules.kernels import affine
from fairseq_mmvnmt.modules.network import Network
from fairseq_mmvnmt.modules.objective import LossOptions, elbo_terms
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.portable.model import Model
from fairseq_mmvnmt.text.vocabulary import EOS, UNK

_SOURCE = [[UNK, UNK + 1, EOS]] * 2
_PREVIOUS = [[EOS, UNK, UNK + 1]] * 2


@torch.no_grad()
def check_round_trip(model: Model) -> None:
    """Builds it twice more from what would be saved, and runs both on one sentence."""
    name, weights = model.description.architecture, model.network.state_dict()
    for key, value in weights.items():
        if not isinstance(value, Tensor) or torch.nn.parameter.is_lazy(value):
            raise InputError(
                f"{name} could not be loaded again: {key} is not a tensor of known shape."
            )
    if model.network.image is not None:
        _check_hooks(model.network.image)
    saved = Description.from_config(json.loads(json.dumps(model.description.to_config())), name)
    with torch.random.fork_rng([]):
        # A weight of zero, which training will move, would hide whatever it multiplies.
        weights = {key: _disturbed(weight) for key, weight in weights.items()}
        outputs = []
        for seed in (1, 2):
            torch.default_generator.manual_seed(seed)
            network = Model(saved, model.source, model.target).network
            network.load_state_dict(weights)
            outputs.append(_logits(network, saved))
    if grown := sorted(network.state_dict().keys() - weights.keys()):
        raise InputError(
            f"{name} could not be loaded again: it makes {grown[0]} only when it is run. "
            "Do that in __init__."
        )
    (forced, stepped), (again, _) = outputs
    if not _close(forced, again):
        raise InputError(
            f"{name} could not be loaded again: built twice and given the same weights, it gives "
            "different scores. Every tensor that it draws must be a parameter or a saved buffer."
        )
    if not _close(forced, stepped):
        raise InputError(
            f"{name} would not translate as it was trained: its step_function and its "
            "teacher_force give different scores."
        )


def _check_hooks(fusion: ImageFusion) -> None:
    """Each of these slips would give a model that seems to ignore the image."""
    kind = type(fusion)
    words, states, latent = (
        getattr(kind, hook) is not getattr(ImageFusion, hook)
        for hook in ("into_words", "into_states", "into_latent")
    )
    for fault, text in (
        (
            not (words or states or latent),
            "overrides none of into_words, into_states and into_latent",
        ),
        (
            latent != bool(fusion.latent_width),
            "needs both into_latent and latent_width, or neither",
        ),
        (
            (words or states) and not fusion.needed_to_translate,
            "changes the encoder, so it is needed_to_translate",
        ),
    ):
        if fault:
            raise InputError(f"{kind.__name__} {text}.")


def _disturbed(weight: Tensor) -> Tensor:
    if not weight.is_floating_point():
        return weight
    return torch.where(weight == 0, torch.rand_like(weight) / 10, weight)


def _logits(network: Network, description: Description) -> tuple[Tensor, Tensor]:
    """From teacher forcing, and from one step at a time. Then it runs once as in training."""
    torch.default_generator.manual_seed(0)
    source, previous, kind = (
        torch.tensor(_SOURCE),
        torch.tensor(_PREVIOUS),
        description.feature_kind,
    )
    images = Images(torch.randn(2, *kind.shape), torch.tensor([True, False])) if kind else None
    memory, backbone = network.eval().read(source, images), network.backbone
    step, state, steps = backbone.step_function(torch.float32), backbone.initial_state(memory), []
    for place, words in enumerate(previous.t()):
        state, decoded = step(memory, words if place else None, state)
        steps.append(affine(decoded.readout, *backbone.softmax_layer()))
    forced, _ = network.decode(previous, memory)
    elbo_terms(network.train(), source, images, previous, source, LossOptions())
    return forced, torch.stack(steps, 1)


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-3, atol=1e-3, equal_nan=True)
