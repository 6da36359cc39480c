"""The options of the models, which a checkpoint saves.

fairseq's parser needs `Optional[...]` here, and real types rather than strings.
"""

from argparse import SUPPRESS
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass

FORMAT_VERSION = 2  # version 1 has no `readout`, and its default is what those models used

ImageNorm: Any = ChoiceEnum(["l2", "none"])
Readout: Any = ChoiceEnum(["tanh", "lexical"])
Posterior: Any = ChoiceEnum(["relative", "independent"])


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def recorded(default: Any) -> Any:
    """A fact that training writes down and loading checks; not for users to set."""
    return option(default, SUPPRESS)


@dataclass
class CGRUConfig(FairseqDataclass):
    encoder_embed_dim: int = option(128, "width of the source embeddings")
    decoder_embed_dim: int = option(128, "width of the target embeddings and the readout")
    encoder_hidden_size: int = option(256, "width of each direction of the encoder")
    decoder_hidden_size: int = option(256, "width of the decoder's state and its attention")
    share_all_embeddings: bool = option(False, "use the target embeddings for the source too")
    readout: Readout = option("tanh", "the paper's, or a linear one that also reads source words")
    dropout: float = option(0.3, "dropout on embeddings, annotations and the readout")
    embed_dropout: Optional[float] = option(None, "overrides --dropout on embeddings")
    annotation_dropout: Optional[float] = option(None, "overrides --dropout on annotations")
    readout_dropout: Optional[float] = option(None, "overrides --dropout on the readout")

    format_version: int = recorded(FORMAT_VERSION)
    languages: str = recorded("")  # such as "en-de"
    source_dictionary_hash: str = recorded("")
    target_dictionary_hash: str = recorded("")
    trained_source_mask: str = recorded("none")


@dataclass
class VNMTConfig(CGRUConfig):
    latent_dim: int = option(64, "width of z")
    latent_hidden_size: int = option(256, "width of the prior's and posterior's u, and of h'_e")
    posterior: Posterior = option(
        "relative", "whether q is measured from the prior, or is independent as in the paper"
    )


@dataclass
class CGRUImageConfig(CGRUConfig):
    image_norm: ImageNorm = option("l2", "scale each image vector to unit length, or leave it")
    image_dropout: float = option(0.1, "the share of images that training withholds")

    image_width: int = recorded(0)
    image_extractor: str = recorded("")
    trained_image_mode: str = recorded("real")


@dataclass
class MMVNMTConfig(VNMTConfig, CGRUImageConfig):
    image_embed_dim: int = option(256, "width of the projected image")
    text_only_prior: bool = option(
        False, "show the image to the posterior alone, so that translating needs none"
    )


# The sizes and the plain objective of Toyama et al. (2016).
PAPER = {
    "encoder_embed_dim": 256,
    "decoder_embed_dim": 256,
    "latent_dim": 512,
    "latent_hidden_size": 512,
    "image_embed_dim": 512,
    "posterior": "independent",
    "image_dropout": 0.0,
    "image_norm": "none",
}
TUNED = {"readout": "lexical", "dropout": 0.35}  # for thirty epochs of Multi30k


def with_defaults(config: Any, name: str, defaults: dict[str, Any]) -> type:
    changed = [
        (entry.name, entry.type, option(defaults[entry.name], entry.metadata["help"]))
        for entry in fields(config)
        if entry.name in defaults
    ]
    return make_dataclass(f"{name.title()}{config.__name__}", changed, bases=(config,))


def shaping_options(saved: Any) -> dict[str, Any]:
    """The options of a saved model that decide what its weights mean."""
    endings = "_dim", "_size", "_embeddings", "_norm", "_width", "posterior", "readout"
    return {k: v for k, v in {"readout": "tanh", **saved}.items() if k.endswith(endings)}
