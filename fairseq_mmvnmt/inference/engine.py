"""Runs models over sentences that are already tokens, in batches, keeping their order."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from fairseq import utils
from fairseq.data import LanguagePairDataset
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from fairseq_mmvnmt.data.dataset import MultimodalDataset
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.ensemble import Ensemble
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.inference.loading import codecs, load_models
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.modules.network import Beliefs
from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask

Result = TypeVar("Result")
Batch = dict[str, Any]
Location = str | os.PathLike[str]

_BATCH_TOKENS = 4000
_SCORING_TOKENS = 8000
MAX_BEAM = 1000


@dataclass(frozen=True)
class Examples:
    sources: Sequence[Tensor]
    images: SentenceImages | None = None
    targets: Sequence[Tensor] | None = None


class Engine:
    def __init__(self, task: MultimodalTranslationTask, models: list[TranslationModel]) -> None:
        self.task, self.models = task, models
        self.device = next(models[0].parameters()).device
        self.codecs = codecs(task)  # for the source and the target

    @staticmethod
    def load(
        checkpoints: Sequence[Location],
        data: Location,
        device: str | None,
        seed: int,
        **options: Any,
    ) -> "Engine":
        paths = list(map(Path, checkpoints))
        task, models = load_models(paths, Path(data), device, seed, **options)
        for path, model in zip(paths, models, strict=True):
            if not isinstance(model, TranslationModel):
                raise InputError(f"{path} is not a cgru, vnmt or mmvnmt; use fairseq-generate.")
        return Engine(task, models)

    def search(
        self, examples: Examples, beam: int, length_penalty: float = 1
    ) -> list[list[dict[str, Any]]]:
        """Each sentence's hypotheses, as fairseq gives them."""
        options = GenerationConfig(beam=beam, lenpen=length_penalty, max_len_a=3, max_len_b=50)
        generator = self.task.build_generator(self.models, options)
        return self.each(
            examples,
            lambda batch: self.task.inference_step(generator, self.models, batch),
            _BATCH_TOKENS // max(1, beam // 12),
        )

    def log_probs(self, examples: Examples) -> list[float]:
        """log p(y | x, z) of each target, with z the prior's mean."""
        scorer = self.task.build_generator(self.models, GenerationConfig(score_reference=True))

        def score(batch: Batch) -> Iterator[float]:
            for (scored,) in self.task.inference_step(scorer, self.models, batch):
                yield float(scored["positional_scores"].sum())

        return self.each(examples, score, _SCORING_TOKENS)

    def marginal_log_probs(self, examples: Examples, samples: int) -> list[float]:
        """log p(y | x), estimated as log mean p(y | x, z) p(z) / q(z) over draws from q."""
        network = self.only_model("Importance sampling").network

        def score(batch: Batch) -> list[float]:
            beliefs, target = self.beliefs(batch), batch["target"]
            if beliefs.prior is None or beliefs.posterior is None:
                raise InputError("Importance sampling needs a model with a latent variable.")
            memory = network.decoder.remember(beliefs.source)
            sentences = torch.arange(target.size(0), device=target.device)
            weights = []
            for _ in range(samples):
                z = beliefs.posterior.sample()
                ensemble = Ensemble([network.decoder], [network.given(memory, z)])
                given_z = score_translations(ensemble, sentences, target, network.sizes.pad).sum(1)
                ratio = beliefs.prior.log_density(z) - beliefs.posterior.log_density(z)
                weights.append(given_z + ratio)
            return (torch.stack(weights).logsumexp(0) - math.log(samples)).tolist()

        return self.each(examples, score)

    def beliefs(self, batch: Batch, member: int = 0) -> Beliefs:
        model, inputs = self.models[member], batch["net_input"]
        source, images = inputs["src_tokens"], inputs.get("images")
        shown = None if model.network.image is None else model.choose_images(images, source)
        return model.network.beliefs(model.masked(source), shown, batch["target"])

    def only_model(self, purpose: str) -> TranslationModel:
        if len(self.models) > 1:
            raise InputError(f"{purpose} takes one checkpoint, not an ensemble.")
        return self.models[0]

    @contextmanager
    def setting(self, **attributes: Any) -> Iterator[None]:
        """Changes attributes of every model for a while."""
        before = [{name: getattr(model, name) for name in attributes} for model in self.models]
        try:
            for model in self.models:
                model.__dict__.update(attributes)
            yield
        finally:
            for model, old in zip(self.models, before, strict=True):
                model.__dict__.update(old)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Draws from the task's seed, and leaves the caller's random numbers as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.task.cfg.seed)
            yield

    @torch.no_grad()
    def each(
        self,
        examples: Examples,
        work: Callable[[Batch], Iterable[Result]],
        max_tokens: int = _BATCH_TOKENS,
    ) -> list[Result]:
        """`work` gives a result for each sentence of a batch."""
        if not examples.sources:
            return []
        task, targets = self.task, examples.targets
        pairs = LanguagePairDataset(
            examples.sources,
            [len(tokens) for tokens in examples.sources],
            task.source_dictionary,
            targets,
            None if targets is None else [len(tokens) for tokens in targets],
            task.target_dictionary,
            shuffle=False,
        )
        modes = {getattr(model, "image_mode", "none") for model in self.models} - {"none"}
        dataset = MultimodalDataset(
            pairs,
            examples.images if modes else None,
            modes,
            task.cfg.seed,
            keep_sources_together=True,
        )
        order = dataset.ordered_indices()
        tokens = max(max_tokens, int(pairs.num_tokens_vec(order).max()))
        results: dict[int, Result] = {}
        for indices in dataset.batch_by_size(order, max_tokens=tokens):
            batch = dataset.collater([dataset[i] for i in indices])
            ids = batch["id"].tolist()
            batch = utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
            results.update(zip(ids, work(batch), strict=True))
        return [results[i] for i in range(len(results))]
