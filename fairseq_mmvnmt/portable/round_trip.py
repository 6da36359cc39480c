"""Whether a new model could be loaded again, found out before any time goes into training it."""

import json

import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.portable.model import Model
from fairseq_mmvnmt.text.vocabulary import EOS, UNK


@torch.no_grad()
def check_round_trip(model: Model) -> None:
    """Builds it again from what would be saved, and compares the two on one sentence."""
    name, weights = model.description.architecture, model.network.state_dict()
    if odd := [key for key, value in weights.items() if not isinstance(value, Tensor)]:
        raise InputError(f"{name} could not be loaded again: {odd[0]} is not a tensor.")
    with torch.random.fork_rng([]):
        # A weight of zero, which training will move, would hide whatever it multiplies.
        weights = {key: _disturbed(weight) for key, weight in weights.items()}
        outputs = []
        for seed in (1, 2):
            torch.manual_seed(seed)
            saved = json.loads(json.dumps(model.description.to_config()))
            description = Description.from_config(saved, name)
            again = Model.with_weights(description, model.source, model.target, weights, name)
            outputs.append(_logits(again))
    if not torch.allclose(outputs[0], outputs[1], atol=1e-4, equal_nan=True):
        raise InputError(
            f"{name} could not be loaded again: built twice and given the same weights, it gives "
            "different scores. Every tensor that it draws must be a parameter or a saved buffer."
        )


def _disturbed(weight: Tensor) -> Tensor:
    return (
        torch.where(weight == 0, torch.rand_like(weight) / 10, weight)
        if weight.is_floating_point()
        else weight
    )


def _logits(model: Model) -> Tensor:
    torch.manual_seed(0)
    tokens, kind = torch.tensor([[UNK, UNK, EOS]] * 2), model.description.feature_kind
    images = Images(torch.randn(2, kind.width), torch.tensor([True, False])) if kind else None
    return model.network.decode(tokens, model.network.read(tokens, images))[0]
