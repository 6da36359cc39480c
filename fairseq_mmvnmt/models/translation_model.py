"""Every architecture as a fairseq model."""

from dataclasses import replace
from typing import Any

from fairseq.models import MODEL_REGISTRY, FairseqEncoderDecoderModel, register_model
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.models.adapters import DecoderAdapter, EncoderAdapter
from fairseq_mmvnmt.models.config import config_class, describe
from fairseq_mmvnmt.modules.cuda_graphs import LossGraphs, fits_graphs
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.objective import Losses, LossOptions, elbo_terms
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES, find_architecture
from fairseq_mmvnmt.portable.batches import ImageBatch
from fairseq_mmvnmt.portable.migrations import migrated_weights
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.text.vocabulary import Vocabulary


class TranslationModel(FairseqEncoderDecoderModel):
    architecture: str

    def __init__(self, portable: Model, task: Any) -> None:
        conditions: Conditions = getattr(task, "conditions", None) or Conditions()
        super().__init__(
            EncoderAdapter(task.source_dictionary, portable, conditions),
            DecoderAdapter(task.target_dictionary, portable),
        )
        self.portable, self.conditions = portable, conditions
        self.network = portable.network  # for torch to find the weights
        self.num_updates = 0
        self._graphs = LossGraphs()
        self.only_translates = False  # so that its weights will not change

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "TranslationModel":
        description = describe(cls.architecture, cfg)
        sides = (
            Vocabulary(task.source_dictionary.symbols),
            Vocabulary(task.target_dictionary.symbols),
        )
        languages = f"{task.cfg.source_lang}-{task.cfg.target_lang}"
        description.check_reads(languages, *sides, task.cfg.data)
        if find_architecture(description.architecture).image and not description.facts.languages:
            raise InputError("A model with images needs --task multimodal_translation.")
        return cls(Model(description, *sides), task)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        images: ImageBatch | None = None,
        target: Tensor | None = None,
        loss_options: LossOptions = LossOptions(),  # noqa: B008 (it cannot be changed)
        cuda_graphs: bool = False,
    ) -> Losses | tuple[Tensor, dict[str, list[Tensor]]]:
        """The ELBO's terms for `target` or, without one, logits at the prior's mean."""
        now = replace(self.conditions, update=self.num_updates + 1 if self.training else 0)
        if target is not None:
            graphed = cuda_graphs and target.is_cuda and fits_graphs(self.network, loss_options)
            terms: Any = self._graphs if graphed else elbo_terms
            return self.portable.losses(
                src_tokens, images, now, prev_output_tokens, target, loss_options, terms
            )
        encoded = self.encoder(src_tokens, images=images, conditions=now)
        logits, extra = self.decoder(prev_output_tokens, encoded)
        if self.training and self.portable.latent_width:
            # Another criterion never uses the posterior, and DDP wants every weight's gradient.
            logits = logits + 0 * sum(weight.flatten()[0] for weight in self.parameters())
        return logits, extra

    def set_num_updates(self, num_updates: int) -> None:
        self.num_updates = num_updates

    def upgrade_state_dict(self, state_dict: dict[str, Tensor]) -> None:
        migrated = migrated_weights(state_dict)
        state_dict.clear()
        state_dict.update(migrated)

    def prepare_for_inference_(self, cfg: Any) -> None:
        super().prepare_for_inference_(cfg)
        self.only_translates = True
        chosen = cfg.generation.retain_dropout_modules
        for name, module in self.named_modules():
            if isinstance(module, Dropout) and cfg.generation.retain_dropout:
                module.at_inference = chosen is None or name in chosen


def register_architectures() -> None:
    """Those that fairseq does not know yet."""
    for name, architecture in ARCHITECTURES.items():
        if name not in MODEL_REGISTRY:
            # fairseq keeps the options on the class, so each name needs a class of its own.
            model = type(f"{name.upper()}Model", (TranslationModel,), {"architecture": name})
            register_model(name, config_class(name, architecture))(model)
