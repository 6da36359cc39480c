"""Each `--arch` as a choice of parts, and of defaults for their options."""

from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, field
from typing import Any

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.backbone import Backbone, Vocabularies
from fairseq_mmvnmt.modules.cgru.backbone import CGRU
from fairseq_mmvnmt.modules.fusions import FirstWord, ThroughLatent
from fairseq_mmvnmt.modules.gated_fusion import GatedFusion
from fairseq_mmvnmt.modules.image import ImageFusion
from fairseq_mmvnmt.modules.latent import LatentOptions
from fairseq_mmvnmt.modules.network import Network
from fairseq_mmvnmt.modules.options import parse_options, typed_fields
from fairseq_mmvnmt.modules.selective_attention import SelectiveAttention
from fairseq_mmvnmt.modules.transformer.backbone import Transformer


@dataclass(frozen=True)
class Architecture:
    backbone: Any  # a subclass of `Backbone`
    image: type[ImageFusion] | None = None
    latent: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)  # in place of the parts' own

    @property
    def reads_patches(self) -> bool:
        return self.image is not None and self.image.reads_patches

    @property
    def option_classes(self) -> list[type]:
        parts = (
            self.backbone.Options,
            self.latent and LatentOptions,
            self.image and self.image.Options,
        )
        return [options for options in parts if options]

    @property
    def option_fields(self) -> list[tuple[Field[Any], type, bool]]:
        return [entry for options in self.option_classes for entry in typed_fields(options)]

    def complete(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Every option, checked: from `values` if it is there, and else its default."""
        parsed: Any = (parse_options(o, {**self.defaults, **values}) for o in self.option_classes)
        return {name: value for options in parsed for name, value in asdict(options).items()}

    def build(
        self, options: Mapping[str, Any], vocabularies: Vocabularies, image_width: int | None
    ) -> Network:
        """With no `image_width`, no image will ever come, and the way in is left out."""
        backbone: Backbone = self.backbone(
            parse_options(self.backbone.Options, options), vocabularies
        )
        image = None
        if self.image is not None and image_width is not None:
            own: Any = parse_options(self.image.Options, options)
            image = self.image(own, image_width, backbone.widths)
        latent = parse_options(LatentOptions, options) if self.latent else None
        return Network(backbone, image, latent)


# The sizes and the plain objective of Toyama et al. (2016).
_PAPER = {
    "encoder_embed_dim": 256,
    "decoder_embed_dim": 256,
    "latent_dim": 512,
    "latent_hidden_size": 512,
    "image_embed_dim": 512,
    "posterior": "independent",
    "image_dropout": 0.0,
    "image_norm": "none",
}
_TUNED = {"readout": "lexical", "dropout": 0.35}  # for thirty epochs of Multi30k

ARCHITECTURES = {
    name + preset: Architecture(CGRU, image, latent, defaults)
    for name, image, latent in (
        ("cgru", None, False),
        ("vnmt", None, True),
        ("mmvnmt", ThroughLatent, True),
    )
    for preset, defaults in (("", {}), ("_paper", _PAPER), ("_tuned", _TUNED))
}
ARCHITECTURES["cgru_image"] = Architecture(CGRU, FirstWord)
ARCHITECTURES["cgru_gated_fusion"] = Architecture(CGRU, GatedFusion)
ARCHITECTURES["cgru_selective_attention"] = Architecture(CGRU, SelectiveAttention)

# Transformer-Tiny as Wu et al. (2021) built it.
_PUBLISHED_TINY = {"layer_norm": "post", "embed_gain": 1.0}

ARCHITECTURES |= {
    "mmt_transformer": Architecture(Transformer),
    "mmt_transformer_paper": Architecture(Transformer, defaults=_PUBLISHED_TINY),
    "mmvnmt_transformer": Architecture(Transformer, ThroughLatent, latent=True),
    "gated_fusion": Architecture(Transformer, GatedFusion),
    "selective_attention": Architecture(Transformer, SelectiveAttention),
}


def find_architecture(name: object) -> Architecture:
    if not isinstance(name, str) or name not in ARCHITECTURES:
        raise InputError(
            f"This plugin has no architecture named {name!r}. If it is a user's own, pass the "
            "folder that registers it as --user-dir."
        )
    return ARCHITECTURES[name]
