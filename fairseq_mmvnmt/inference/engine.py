"""Runs a bundle's models over sentences that are already tokens."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor

from fairseq_mmvnmt.data.codec import Tokens
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.beam_search import SearchOptions, beam_search
from fairseq_mmvnmt.generation.ensemble import Ensemble
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.generation.scoring import score_translations
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.examples import BATCH_TOKENS, Batch, Examples
from fairseq_mmvnmt.modules.kernels import default_device, without_autocast
from fairseq_mmvnmt.portable.batches import distinct_inputs
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.text.vocabulary import PAD

SCORING_TOKENS = 8000
MAX_BEAM = 1000


def length_limit(source_tokens: int) -> int:
    return 3 * source_tokens + 50


class Engine:
    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        self.models, self.source, self.target = bundle.models, bundle.source, bundle.target
        self.device = torch.device(device or default_device())
        for model in self.models:
            model.network.to(self.device)

    def image_needs(self, conditions: Conditions, with_posterior: bool = False) -> list[ImageNeeds]:
        return [n for model in self.models if (n := model.image_needs(conditions, with_posterior))]

    def check_mask_matches(
        self, sources: Iterable[Tokens], conditions: Conditions, name: object
    ) -> None:
        """For a word list that the user gave just now."""
        if conditions.source_mask and (mask := self.models[0].source_mask(conditions)):
            mask.check_list_matches(sources, name)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.source.style, self.source.multi30k_form)).encode())
        for model in self.models:
            digest.update(repr(model.description).encode())
            for weight in model.network.state_dict().values():
                digest.update(weight.cpu().numpy().tobytes())
        return digest.hexdigest()

    def search(
        self, examples: Examples, conditions: Conditions, beam: int, length_penalty: float = 1
    ) -> list[list[Hypothesis]]:
        """Each sentence's `beam` hypotheses, best first."""
        if not 1 <= beam <= MAX_BEAM:
            raise InputError(f"A beam or an n-best list holds from 1 to {MAX_BEAM:,} translations.")

        def search(batch: Batch) -> list[list[Hypothesis]]:
            longest = length_limit(batch.source.size(1))
            options = SearchOptions(beam, max_length=longest, length_penalty=length_penalty)
            with without_autocast(self.device):
                memories = [
                    m.read(batch.source, batch.images, conditions, batch.z) for m in self.models
                ]
                return beam_search(self._ensemble, memories, options)

        return examples.map_batches(search, self.device, BATCH_TOKENS // max(1, beam // 12))

    def token_log_probs(self, examples: Examples, conditions: Conditions) -> list[Tensor]:
        """log p(y_j | y_<j, x, z) along each target, with the examples' z or the prior's mean."""

        def score(batch: Batch) -> list[Tensor]:
            if batch.z is None:
                source, images, which = distinct_inputs(batch.source, batch.images)
            else:
                source, images = batch.source, batch.images
                which = torch.arange(source.size(0), device=self.device)
            with without_autocast(self.device):
                memories = [
                    model.read(source, images, conditions, batch.z) for model in self.models
                ]
                scores = score_translations(self._ensemble, memories, which, batch.target)
            return unpadded(scores, batch.target)

        return examples.map_batches(score, self.device, SCORING_TOKENS)

    def log_probs(self, examples: Examples, conditions: Conditions) -> list[float]:
        return [float(scores.sum()) for scores in self.token_log_probs(examples, conditions)]

    def marginal_log_probs(
        self, examples: Examples, conditions: Conditions, samples: int
    ) -> list[float]:
        """log p(y | x), estimated as log mean p(y | x, z) p(z) / q(z) over draws from q."""
        model = self.only_model("Importance sampling")

        def score(batch: Batch) -> list[float]:
            source, prior, posterior = model.encode(*batch[:2], conditions, batch.target)
            if prior is None or posterior is None:
                raise InputError("Importance sampling needs a model with a latent variable.")
            memory = model.network.memory_of(source)
            sentences = torch.arange(batch.target.size(0), device=self.device)
            weights = []
            for _ in range(samples):
                z = posterior.sample()
                memories = [model.network.with_latent(memory, z)]
                given_z = score_translations(self._ensemble, memories, sentences, batch.target)
                weights.append(given_z.sum(1) + prior.log_density(z) - posterior.log_density(z))
            return (torch.stack(weights).logsumexp(0) - math.log(samples)).tolist()

        with without_autocast(self.device):
            return examples.map_batches(score, self.device)

    def only_model(self, purpose: str) -> Model:
        if len(self.models) > 1:
            raise InputError(f"{purpose} takes one model, not an ensemble.")
        return self.models[0]

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Leaves the caller's random numbers as they were."""
        on_gpu = self.device.type == "cuda"
        with torch.random.fork_rng([self.device] if on_gpu else []):
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            yield

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble([model.backbone for model in self.models])


def unpadded(scores: Tensor, target: Tensor) -> list[Tensor]:
    """Each row of `scores` (batch, length), as far as its target goes."""
    real = target != PAD
    return list(scores[real].cpu().split(real.sum(1).tolist()))
