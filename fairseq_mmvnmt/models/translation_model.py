"""`cgru`, `vnmt`, `mmvnmt` and `cgru_image` as fairseq models."""

from typing import Any

import torch
from fairseq.models import BaseFairseqModel, FairseqEncoderDecoderModel, register_model
from torch import Tensor

from fairseq_mmvnmt.data.dictionary import dictionary_hash
from fairseq_mmvnmt.data.masking import NO_MASK, SourceMask
from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.images.tables import NO_IMAGE, Rows, Table
from fairseq_mmvnmt.models import config
from fairseq_mmvnmt.models.adapters import DecoderAdapter, EncoderAdapter
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.image import ImageBatch, Images, noise_images
from fairseq_mmvnmt.modules.network import Losses, Network, Request, Sizes


class TranslationModel(FairseqEncoderDecoderModel):
    """Every model; which one it is follows from the options that `cfg` has."""

    def __init__(self, cfg: Any, task: Any) -> None:
        BaseFairseqModel.__init__(self)
        self.cfg = cfg
        self.network = Network(_sizes(cfg, task))
        self.encoder = EncoderAdapter(task.source_dictionary, self)
        self.decoder = DecoderAdapter(task.target_dictionary, self)
        self.image_mode: str = cfg.trained_image_mode if "image_width" in cfg else "none"
        self.hide_words(cfg.trained_source_mask)
        self.seed = 1  # of noise images and random masks
        self.latent_scale = 0.0  # above 0, translating draws z from the prior
        self.num_updates = 0

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "TranslationModel":
        check_saved_config(cfg, task)
        return cls(cfg, task)

    @property
    def translates_with_images(self) -> bool:
        return self.network.image is not None and self.network.sizes.prior_sees_image

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        images: ImageBatch | None = None,
        request: Request | None = None,
    ) -> Losses | tuple[Tensor, dict[str, list[Tensor]]]:
        """The losses that `request` asks for or, without one, logits at the prior's mean."""
        if request is None:
            return self.decoder(prev_output_tokens, self.encoder(src_tokens, images=images))
        shown = None if self.network.image is None else self.choose_images(images, src_tokens)
        return self.network.losses(self.masked(src_tokens), shown, prev_output_tokens, request)

    def choose_images(self, batch: ImageBatch | None, source: Tensor) -> Images:
        """What this model's image mode shows it. Members of an ensemble may differ in that."""
        width = self.network.sizes.image_width
        if self.image_mode == "none":
            absent = torch.zeros(source.size(0), dtype=torch.bool, device=source.device)
            return Images(torch.zeros(source.size(0), width, device=source.device), absent)
        if batch is None:
            raise InputError(
                "This model needs each sentence's image, and got text alone. Pass --task "
                "multimodal_translation, and to fairseq-interactive --image-list too. To translate "
                "without images, pass that task and --image-mode none."
            )
        if self.image_mode == "noise":
            return noise_images(batch, width, *self._draw())
        return Images(batch["real" if self.image_mode == "real" else "shuffled"], batch["present"])

    def check_features(self, table: Table) -> None:
        """Refuse features of another kind than the model was trained on."""
        if table.shape[1] != self.cfg.image_width:
            raise InputError(
                f"{table.path} has features {table.shape[1]:,} wide, "
                f"but the model takes them {self.cfg.image_width:,} wide."
            )
        extractor = getattr(table, "extractor", "")
        if extractor and self.cfg.image_extractor not in ("", extractor):
            raise InputError(
                f"{table.path} has features from {extractor!r}, "
                f"but the model was trained on {self.cfg.image_extractor!r}."
            )

    def check_missing_images(self, rows: Rows) -> None:
        """Sentences may lack an image only if training has taught the model what that means."""
        assert self.network.image is not None
        if (missing := (rows == NO_IMAGE).sum()) and not self.network.image.absent.any():
            raise InputError(
                f"{missing:,} of {len(rows):,} sentences have no image, and every sentence that "
                "this model was trained on had one. Give them images, or pass --image-mode none "
                "to translate blind."
            )

    def hide_words(self, spec: str) -> None:
        self.source_mask_spec = spec
        self._mask = None if spec == NO_MASK else SourceMask(spec, self.encoder.dictionary)

    def masked(self, source: Tensor) -> Tensor:
        return source if self._mask is None else self._mask(source, *self._draw())

    def _draw(self) -> tuple[int, int]:
        """What seeds a random input: new for each update, and fixed outside training."""
        return self.seed, self.num_updates + 1 if self.training else 0

    def set_num_updates(self, num_updates: int) -> None:
        self.num_updates = num_updates

    def prepare_for_inference_(self, cfg: Any) -> None:
        super().prepare_for_inference_(cfg)
        chosen = cfg.generation.retain_dropout_modules
        for name, module in self.named_modules():
            if isinstance(module, Dropout) and cfg.generation.retain_dropout:
                module.at_inference = chosen is None or name in chosen


def check_saved_config(cfg: Any, task: Any) -> None:
    """Refuse a model that this release, or this task's dictionaries, would misread."""
    check_version(cfg.format_version, config.FORMAT_VERSION, "This checkpoint")
    for side, saved, dictionary in (
        ("source", cfg.source_dictionary_hash, task.source_dictionary),
        ("target", cfg.target_dictionary_hash, task.target_dictionary),
    ):
        if saved and saved != dictionary_hash(dictionary):
            raise InputError(
                f"The checkpoint was trained with another {side} dictionary than the one in "
                f"{task.cfg.data}. Use the data folder that it was trained on; `mmvnmt prepare` "
                "can add a split to it."
            )
    if cfg.languages and cfg.languages != f"{task.cfg.source_lang}-{task.cfg.target_lang}":
        source, target = cfg.languages.split("-", 1)
        raise InputError(
            f"The checkpoint translates {cfg.languages}, not "
            f"{task.cfg.source_lang}-{task.cfg.target_lang}. Pass -s {source} -t {target}."
        )


def _sizes(cfg: Any, task: Any) -> Sizes:
    if cfg.share_all_embeddings and task.source_dictionary != task.target_dictionary:
        raise InputError("--share-all-embeddings needs one dictionary for both languages.")
    lexical = cfg.readout == "lexical"
    if (cfg.share_all_embeddings or lexical) and cfg.encoder_embed_dim != cfg.decoder_embed_dim:
        flag = "--readout lexical" if lexical else "--share-all-embeddings"
        raise InputError(
            f"{flag} needs --encoder-embed-dim and --decoder-embed-dim to be "
            f"equal, not {cfg.encoder_embed_dim} and {cfg.decoder_embed_dim}."
        )
    if getattr(cfg, "image_width", None) == 0:
        raise InputError("A model with images needs --task multimodal_translation.")
    for name, value in cfg.items():
        flag = f"--{name.replace('_', '-')}"
        if name.endswith(("_dim", "_size")) and value < 1:
            raise InputError(f"{flag} must be at least 1, not {value}.")
        if name.endswith("dropout") and value is not None and not 0 <= value < 1:
            raise InputError(f"{flag} must be at least 0 and below 1, not {value}.")

    def dropout(override: float | None) -> float:
        return cfg.dropout if override is None else override

    return Sizes(
        source_vocabulary=len(task.source_dictionary),
        target_vocabulary=len(task.target_dictionary),
        pad=task.target_dictionary.pad(),
        source_embed=cfg.encoder_embed_dim,
        target_embed=cfg.decoder_embed_dim,
        encoder_hidden=cfg.encoder_hidden_size,
        decoder_hidden=cfg.decoder_hidden_size,
        share_embeddings=cfg.share_all_embeddings,
        lexical_readout=lexical,
        embed_dropout=dropout(cfg.embed_dropout),
        annotation_dropout=dropout(cfg.annotation_dropout),
        readout_dropout=dropout(cfg.readout_dropout),
        latent=getattr(cfg, "latent_dim", 0),
        latent_hidden=getattr(cfg, "latent_hidden_size", 0),
        image_width=getattr(cfg, "image_width", 0),
        image_embed=getattr(cfg, "image_embed_dim", cfg.encoder_embed_dim),
        unit_length_images=getattr(cfg, "image_norm", None) == "l2",
        image_dropout=getattr(cfg, "image_dropout", 0),
        prior_sees_image=not getattr(cfg, "text_only_prior", False),
        relative_posterior=getattr(cfg, "posterior", None) == "relative",
    )


ARCHITECTURES: dict[str, type] = {
    "cgru": config.CGRUConfig,
    "vnmt": config.VNMTConfig,
    "mmvnmt": config.MMVNMTConfig,
}
ARCHITECTURES |= {
    f"{name}_{preset}": config.with_defaults(options, preset, defaults)
    for name, options in ARCHITECTURES.items()
    for preset, defaults in (("paper", config.PAPER), ("tuned", config.TUNED))
}
ARCHITECTURES["cgru_image"] = config.CGRUImageConfig

for _name, _config in ARCHITECTURES.items():
    # fairseq keeps the options on the class, so each name needs a class of its own.
    register_model(_name, _config)(type(f"{_name.upper()}Model", (TranslationModel,), {}))
