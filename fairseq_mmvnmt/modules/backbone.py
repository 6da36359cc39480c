"""What the rest of the plugin knows of an encoder and decoder.

Search, scoring, ensembles, the loss, the latent and the image's ways in use only this.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.packing import Packing

Same = TypeVar("Same", bound="Batched")


@dataclass(frozen=True)
class Batched:
    """Tensors whose first axis counts the same things. A subclass only lists them as fields."""

    def __iter__(self) -> Iterator[Tensor]:
        return iter(vars(self).values())

    def reorder(self: Same, rows: Tensor) -> Same:
        """`rows` may repeat some and leave others out."""
        return type(self)(*[part.index_select(0, rows) for part in self])

    def between(self: Same, start: int, stop: int) -> Same:
        return type(self)(*[part[start:stop] for part in self])

    def followed_by(self: Same, others: Sequence[Same]) -> Same:
        return type(self)(*map(torch.cat, zip(self, *others, strict=True))) if others else self


class Memory(Batched, ABC):
    """All that a decoder knows of each source sentence. Its hypotheses share it."""

    @property
    @abstractmethod
    def real(self) -> Tensor:
        """(batch, source): False at padding."""

    def for_search(self) -> "Memory":
        """Laid out for many steps without gradients."""
        return self

    def for_rows(self, sentences: Tensor) -> "Memory":
        """For one step in which sentences have unequal numbers of hypotheses.

        `sentences` (rows,) is each one's, in ascending order. A subclass may avoid this copy.
        """
        return self.reorder(sentences)


class State(Batched):
    """What a decoder carries from one word to the next, with a row for each hypothesis."""


class Words(NamedTuple):
    vectors: Tensor  # (batch, length, Widths.words)
    real: Tensor  # (batch, length): False at padding, which may be on either side


class Encoded(NamedTuple):
    states: Tensor  # (batch, length, Widths.states): h_i, zero at padding
    words: Words  # what the encoder read

    @property
    def mean(self) -> Tensor:
        """h_f, the mean over real tokens: (batch, Widths.states)."""
        return self.states.sum(1) / self.words.real.sum(1, keepdim=True)


class Decoded(NamedTuple):
    readout: Tensor  # (rows, width): what the softmax layer reads
    attention: Tensor  # (rows, source)


class Widths(NamedTuple):
    words: int  # of a source word's embedding
    states: int  # of an encoder's state
    latent_term: int  # of what `with_latent` takes


class Vocabularies(NamedTuple):
    source: int  # symbols
    target: int
    joint: bool  # whether a number means the same symbol on both sides


# Takes the memory, the last word of each hypothesis (None before the first), and their state.
# Every sentence has as many hypotheses, and a sentence's are adjacent.
Step = Callable[[Any, Tensor | None, Any], tuple[State, Decoded]]


class Backbone(nn.Module, ABC):
    """Built as `Backbone(options, vocabularies)`.

    Its methods run with autocast off, and compute in the precision of their input.
    """

    Options: ClassVar[type]  # a dataclass; see `options.py`
    fits_cuda_graphs: ClassVar[bool] = False  # whether training never waits for a GPU's result
    widths: Widths

    @abstractmethod
    def embed(self, source: Tensor, dtype: torch.dtype) -> Words:
        """From tokens (batch, length), before any dropout."""

    @abstractmethod
    def encode(self, words: Words) -> Encoded: ...

    @abstractmethod
    def memory_of(self, source: Encoded) -> Memory:
        """Whatever can be worked out once for all steps and hypotheses."""

    @abstractmethod
    def teacher_force(self, previous: Tensor, packing: Packing, memory: Any) -> Decoded:
        """All steps, as packed rows. `previous` (batch, length) is the target moved right.

        `memory` is in `packing.order`.
        """

    @abstractmethod
    def initial_state(self, memory: Any) -> State:
        """Of one empty hypothesis for each sentence."""

    @abstractmethod
    def step_function(self, dtype: torch.dtype) -> Step:
        """Lays the present weights out for many steps without gradients."""

    @abstractmethod
    def softmax_layer(self) -> tuple[Tensor, Tensor]:
        """The weight (vocabulary, width) and bias that turn a readout into logits."""

    def final_state(self, source: Encoded) -> Tensor:
        """The state that has read the whole sentence: (batch, Widths.states)."""
        last = source.words.real.cumsum(1).argmax(1)
        return source.states[torch.arange(last.size(0)), last]

    # A backbone with no latent variable needs none of these three.

    def with_latent(self, memory: Any, term: Tensor) -> Memory:
        """Adds z's term (batch, Widths.latent_term). A term of zeros must change nothing."""
        raise NotImplementedError(f"{type(self).__name__} takes no latent variable")

    def embed_target(self, target: Tensor, dtype: torch.dtype) -> Words:
        """The input of a `new_target_encoder`."""
        raise NotImplementedError(f"{type(self).__name__} takes no latent variable")

    def new_target_encoder(self) -> nn.Module:
        """For the posterior: a module from `Words` to `Encoded`."""
        raise NotImplementedError(f"{type(self).__name__} takes no latent variable")
