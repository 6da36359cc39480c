"""A network with its description: what it needs, and what it is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from fairseq_mmvnmt.data.masking import NO_MASK, SourceMask
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import IMAGE_MODES, ImageNeeds
from fairseq_mmvnmt.modules.backbone import Backbone, Encoded, Memory, Vocabularies
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.network import Encoding
from fairseq_mmvnmt.modules.objective import Losses, LossOptions, elbo_terms
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.batches import ImageBatch, images_in_mode, padded
from fairseq_mmvnmt.portable.description import Description
from fairseq_mmvnmt.text.vocabulary import PAD, Vocabulary

_source_mask = lru_cache(16)(SourceMask)


@dataclass(frozen=True)
class Conditions:
    """How a model is run. None means as it was trained, in which members may differ."""

    image_mode: str | None = None
    source_mask: str | None = None  # `self_contained`
    latent_scale: float = 0  # above 0, z is drawn from the prior, with its deviation times this
    seed: int = 1  # of noise images and random masks
    update: int = 0  # which also seeds those; 0 outside training

    def __post_init__(self) -> None:
        if self.image_mode not in (None, *IMAGE_MODES):
            raise InputError(f"image_mode must be one of {IMAGE_MODES}, not {self.image_mode!r}.")


class Model:
    """Tokens are (batch, length), and sources may be padded on either side."""

    def __init__(self, description: Description, source: Vocabulary, target: Vocabulary) -> None:
        self.description, self.source, self.target = description, source, target
        sizes = Vocabularies(len(source), len(target), joint=source.symbols == target.symbols)
        architecture = find_architecture(description.architecture)
        self.network = architecture.build(description.options, sizes, description.facts.image_width)
        self.source_mask(Conditions())  # refuses a faulty one

    @staticmethod
    def with_weights(
        description: Description,
        source: Vocabulary,
        target: Vocabulary,
        weights: Mapping[str, Tensor],
        origin: object,
    ) -> "Model":
        """Ready to translate. The caller's random numbers stay as they were."""
        with torch.random.fork_rng([]):
            model = Model(description, source, target)
        try:
            model.network.load_state_dict(weights)
        except RuntimeError as error:
            detail = str(error).splitlines()[1].strip()[:200]
            raise InputError(
                f"The weights of {origin} do not fit its dictionaries, or the present code of "
                f"{description.architecture}: {detail}"
            ) from None
        check_finite(list(model.network.parameters()), origin)
        model.network.eval()
        return model

    @property
    def backbone(self) -> Backbone:
        return self.network.backbone

    @property
    def latent_width(self) -> int | None:
        return self.network.latent.width if self.network.latent else None

    def image_needs(
        self, conditions: Conditions, with_posterior: bool = False
    ) -> ImageNeeds | None:
        """None if it reads no image. The posterior may read one that translating does not."""
        image, kind = self.network.image, self.description.feature_kind
        mode = self.image_mode(conditions)
        if image is None or kind is None or mode == "none":
            return None
        if not image.needed_to_translate:
            return ImageNeeds(kind, mode, may_be_absent=True) if with_posterior else None
        return ImageNeeds(kind, mode, may_be_absent=bool(image.absence_learnt))

    def image_mode(self, conditions: Conditions) -> str:
        return conditions.image_mode or self.description.facts.trained_image_mode

    def source_mask_spec(self, conditions: Conditions) -> str:
        return conditions.source_mask or self.description.facts.trained_source_mask

    def source_mask(self, conditions: Conditions) -> SourceMask | None:
        spec = self.source_mask_spec(conditions)
        return None if spec == NO_MASK else _source_mask(spec, self.source)

    def masked_in_place(self, source: Tensor, conditions: Conditions) -> Tensor:
        """With `<unk>` where a hidden word began, and padding for the rest of it."""
        if (mask := self.source_mask(conditions)) is None:
            return source
        return source.new_tensor(
            [mask(row, conditions.seed, conditions.update) for row in source.tolist()]
        )

    def masked(self, source: Tensor, conditions: Conditions) -> Tensor:
        """The tokens that the network reads."""
        if (gapped := self.masked_in_place(source, conditions)) is source:
            return source
        rows = [[token for token in row if token != PAD] for row in gapped.tolist()]
        return padded(rows, "left").to(source.device)

    def read(
        self,
        source: Tensor,
        images: ImageBatch | None,
        conditions: Conditions,
        z: Tensor | None = None,
    ) -> Memory:
        """`z` (batch, latent) takes the place of the prior's."""
        shown = self.shown(images, source, conditions, with_posterior=False)
        return self.network.read(self.masked(source, conditions), shown, conditions.latent_scale, z)

    def encode(
        self,
        source: Tensor,
        images: ImageBatch | None,
        conditions: Conditions,
        target: Tensor | None = None,
    ) -> Encoding:
        shown = self.shown(images, source, conditions, with_posterior=target is not None)
        return self.network.encode(self.masked(source, conditions), shown, target)

    def encode_text(self, source: Tensor) -> Encoded:
        """The whole sentence alone, with no mask and no image."""
        return self.network.encode_text(source)

    def losses(
        self,
        source: Tensor,
        images: ImageBatch | None,
        conditions: Conditions,
        previous: Tensor,
        target: Tensor,
        options: LossOptions,
        terms: Callable[..., Losses] = elbo_terms,
    ) -> Losses:
        shown = self.shown(images, source, conditions, with_posterior=True)
        source = self.masked(source, conditions)
        return terms(self.network, source, shown, previous, target, options)

    def shown(
        self, batch: ImageBatch | None, source: Tensor, conditions: Conditions, with_posterior: bool
    ) -> Images | None:
        """What the image mode puts in place of π; None if the way in is not used."""
        image, kind = self.network.image, self.description.feature_kind
        if image is None or kind is None or not (with_posterior or image.needed_to_translate):
            return None
        mode = self.image_mode(conditions)
        return images_in_mode(mode, batch, source, kind.shape, conditions.seed, conditions.update)


def check_finite(weights: Sequence[Tensor], origin: object) -> None:
    if not all(weight.isfinite().all() for weight in weights):
        raise InputError(f"{origin}: its weights hold NaN or infinity. Use an earlier checkpoint.")
