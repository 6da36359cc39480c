"""What runs loaded models over sentences that are already tokens, whoever's models they are."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.data.codec import Codec, Tokens
from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation.beam_search import SearchOptions
from fairseq_mmvnmt.generation.history import Hypothesis
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.inference.examples import BATCH_TOKENS, Batch, Examples
from fairseq_mmvnmt.modules.kernels import default_device, without_autocast
from fairseq_mmvnmt.portable.model import Conditions, Model
from fairseq_mmvnmt.text.vocabulary import PAD

MAX_BEAM = 1000


class Engine(ABC):
    """One model or an ensemble. `loading.load_engine` makes the kind that the files call for."""

    scoring_tokens: int  # in a batch

    def __init__(
        self, networks: list[nn.Module], source: Codec, target: Codec, device: str | None
    ) -> None:
        self.source, self.target, self.members = source, target, len(networks)
        self.device = torch.device(device or default_device())
        self._networks = [network.to(self.device) for network in networks]

    @property
    @abstractmethod
    def models(self) -> list[Model]:
        """For all that only this plugin's models can do. Stock ones are refused here."""

    @abstractmethod
    def image_needs(self, conditions: Conditions, with_posterior: bool = False) -> list[ImageNeeds]:
        """Of each member that reads images."""

    @abstractmethod
    def check_images_apply(self) -> None:
        """For images that the user gave just now."""

    @abstractmethod
    def pooled_states(self, source: Tensor, mean: bool) -> Tensor:
        """The encoder's mean state, or the one that has read the whole sentence: (batch, width)."""

    @abstractmethod
    def embedded(self, batch: Batch, conditions: Conditions) -> Tensor:
        """The encoder's mean state, and the prior's mean and log variance, side by side."""

    @abstractmethod
    def embedding_widths(self) -> list[int]:
        """Of the three parts of `embedded`."""

    @abstractmethod
    def _search(
        self, batch: Batch, conditions: Conditions, options: SearchOptions
    ) -> list[list[Hypothesis]]: ...

    def _search_for_best(
        self, batch: Batch, conditions: Conditions, options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """It may take short cuts, and give only each sentence's first."""
        return self._search(batch, conditions, options)

    @abstractmethod
    def _score(self, batch: Batch, conditions: Conditions) -> Tensor:
        """log p of each token of the targets: (batch, length)."""

    @abstractmethod
    def _descriptions(self) -> list[object]:
        """All that decides each member's output, beside its weights."""

    def length_limit(self, source_tokens: int) -> int:
        """Of a translation, before its end of sentence."""
        return 3 * source_tokens + 50

    def search(
        self,
        examples: Examples,
        conditions: Conditions,
        beam: int,
        length_penalty: float = 1,
        short_cuts: bool = False,
    ) -> list[list[Hypothesis]]:
        """Each sentence's `beam` hypotheses, best first. `short_cuts` may leave only the best."""
        if not 1 <= beam <= MAX_BEAM:
            raise InputError(f"A beam or an n-best list holds from 1 to {MAX_BEAM:,} translations.")

        def search(batch: Batch) -> list[list[Hypothesis]]:
            longest = self.length_limit(batch.source.size(1))
            options = SearchOptions(beam, max_length=longest, length_penalty=length_penalty)
            return (self._search_for_best if short_cuts else self._search)(
                batch, conditions, options
            )

        with without_autocast(self.device):
            return examples.map_batches(search, self.device, BATCH_TOKENS // max(1, beam // 12))

    def token_log_probs(self, examples: Examples, conditions: Conditions) -> list[Tensor]:
        """log p(y_j | y_<j, x, z) along each target, with the examples' z or the prior's mean."""

        def score(batch: Batch) -> Iterable[Tensor]:
            real = batch.target != PAD
            return self._score(batch, conditions)[real].cpu().split(real.sum(1).tolist())

        with without_autocast(self.device):
            return examples.map_batches(score, self.device, self.scoring_tokens)

    def log_probs(self, examples: Examples, conditions: Conditions) -> list[float]:
        return [float(scores.sum()) for scores in self.token_log_probs(examples, conditions)]

    def check_mask_matches(
        self, sources: Iterable[Tokens], conditions: Conditions, name: object
    ) -> None:
        """For a word list that the user gave just now."""
        if conditions.source_mask not in (None, NO_MASK) and (
            mask := self.models[0].source_mask(conditions)
        ):
            mask.check_list_matches(sources, name)

    def check_single(self, purpose: str) -> None:
        if self.members > 1:
            raise InputError(f"{purpose} takes one model, not an ensemble.")

    def only_model(self, purpose: str) -> Model:
        first = self.models[0]
        self.check_single(purpose)
        return first

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.source.style, self.source.multi30k_form)).encode())
        for description, network in zip(self._descriptions(), self._networks, strict=True):
            digest.update(repr(description).encode())
            for weight in network.state_dict().values():
                digest.update(weight.cpu().numpy().tobytes())
        return digest.hexdigest()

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
