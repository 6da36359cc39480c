"""Users' models: a backbone that is no GRU, an ordinary fairseq model, and faulty parts."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt import extending as parts
from fairseq_mmvnmt.modules.fusions import ThroughLatent

PAD = 1


@dataclass(frozen=True)
class Source(parts.Memory):
    states: Tensor
    mask: Tensor

    @property
    def real(self):
        return self.mask


@dataclass(frozen=True)
class Past(parts.State):
    """Two tensors, of which one grows with each step, as a Transformer's keys do."""

    words: Tensor  # (hypotheses, steps, width)
    count: Tensor  # (hypotheses, 1)


class Passing(nn.Module):
    def forward(self, words):
        return parts.Encoded(words.vectors * words.real.unsqueeze(2), words)


class Averaging(parts.Backbone):
    """Attends to the source with the mean of the words so far."""

    @dataclass(frozen=True)
    class Options:
        toy_dim: int = parts.width(12, "its one width")

    def __init__(self, options, vocabularies):
        super().__init__()
        size = options.toy_dim
        self.widths = parts.Widths(size, size, size)
        self.source = nn.Embedding(vocabularies.source, size)
        self.target = nn.Embedding(vocabularies.target, size)
        self.output = parts.Linear(size, vocabularies.target)

    def embed(self, source, dtype):
        return parts.Words(self.source(source).to(dtype), source.ne(PAD))

    def encode(self, words):
        return Passing()(words)

    def memory_of(self, source):
        return Source(source.states, source.words.real)

    def teacher_force(self, previous, packing, memory):
        words = F.pad(self.target(previous[:, 1:]), (0, 0, 1, 0)).to(memory.states.dtype)
        queries = words.cumsum(1) / torch.ones_like(words).cumsum(1)
        decoded = self._attend(queries, memory.reorder(packing.order.argsort()))
        return parts.Decoded(*(rows[packing.forwards] for rows in decoded))

    def initial_state(self, memory):
        return Past(memory.states[:, :0], memory.states.new_zeros(len(memory.states), 1))

    def step_function(self, dtype):
        def step(memory, words, past):
            seen = past.words
            if words is not None:
                seen = torch.cat([seen, self.target(words).to(dtype).unsqueeze(1)], 1)
            past = Past(seen, past.count + 1)
            queries = (seen.sum(1) / past.count).unflatten(0, (len(memory.states), -1))
            return past, self._attend(queries, memory)

        return step

    def softmax_layer(self):
        return self.output.weight, self.output.bias

    def with_latent(self, memory, term):
        return Source(memory.states + term.unsqueeze(1), memory.mask)

    def embed_target(self, target, dtype):
        return parts.Words(self.target(target).to(dtype), target.ne(PAD))

    def new_target_encoder(self):
        return Passing()

    def _attend(self, queries, memory):
        scores = (queries @ memory.states.mT).masked_fill(~memory.mask.unsqueeze(1), -torch.inf)
        readout = queries + scores.softmax(2) @ memory.states
        return parts.Decoded(readout.flatten(0, 1), scores.softmax(2).flatten(0, 1))


class Forgetful(parts.ImageFusion):
    def __init__(self, options, image_width, widths):
        super().__init__(options, image_width, widths)
        self.unsaved = torch.randn(image_width, widths.states)
        self.gain = nn.Parameter(torch.zeros(()))

    def into_states(self, states, images):
        return states + self.gain * (images.features @ self.unsaved).unsqueeze(1)


class Late(parts.ImageFusion):
    def into_states(self, states, images):
        if self.training:
            self.layer = nn.Linear(1, 1)
        return states


class Misspelt(parts.ImageFusion):
    def into_state(self, states, images):
        return states


class Deeper(parts.CGRU):
    def teacher_force(self, previous, packing, memory):
        readout, attention = super().teacher_force(previous, packing, memory)
        return parts.Decoded(readout.tanh(), attention)


parts.add_architecture("late", image=Late)
parts.add_architecture("misspelt", image=Misspelt)
parts.add_architecture("deeper", backbone=Deeper)
parts.add_architecture("same", backbone=type("Same", (parts.CGRU,), {}))
parts.add_architecture("toy", backbone=Averaging)
parts.add_architecture("toy_mmvnmt", backbone=Averaging, image=ThroughLatent, latent=True)
parts.add_architecture("forgetful", image=Forgetful)
