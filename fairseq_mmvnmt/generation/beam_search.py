"""Batched beam search that makes the same choices as fairseq's `SequenceGenerator`.

Each step takes a sentence's best 2 × beam candidates. Those among the first `beam` that
end the sentence are finished; the best `beam` that do not end it go on. A sentence is done
when `beam` hypotheses have finished.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_mmvnmt.generation.ensemble import Ensemble, join_blocks, refuse_nan
from fairseq_mmvnmt.generation.history import Candidates, History, Hypothesis
from fairseq_mmvnmt.generation.top_k import best_candidates
from fairseq_mmvnmt.modules.backbone import Memory, State
from fairseq_mmvnmt.text.vocabulary import EOS, PAD, UNK


@dataclass(frozen=True)
class SearchOptions:
    beam: int = 5
    min_length: int = 1
    max_length: int = 200  # before the end of sentence
    length_penalty: float = 1  # 0 ranks by the plain total
    unk_penalty: float = 0


@dataclass
class _Beams:
    """The sentences still being searched. There is one beam each before the first word."""

    sentences: Tensor  # (live,) their numbers in the batch
    finished: Tensor  # (live,) how many hypotheses each has
    scores: Tensor  # (live, beams)
    nodes: Tensor  # (live, beams) in the `History`
    words: Tensor  # (live, beams)
    states: list[State]  # for each member, of (live × beams) hypotheses
    memories: Sequence[Memory]

    def select(self, rows: Tensor) -> "_Beams":
        width = self.scores.size(1)
        hypotheses = (width * rows.unsqueeze(1) + torch.arange(width, device=rows.device)).flatten()
        return _Beams(
            self.sentences[rows],
            self.finished[rows],
            self.scores[rows],
            self.nodes[rows],
            self.words[rows],
            [state.reorder(hypotheses) for state in self.states],
            [memory.reorder(rows) for memory in self.memories],
        )


def beam_search(
    ensemble: Ensemble,
    memories: Sequence[Memory],
    options: SearchOptions,
    prefixes: Tensor | None = None,
) -> list[list[Hypothesis]]:
    """Translate a batch. `prefixes` (batch, length), padded on the right, are forced."""
    history = _search(ensemble, memories, options, prefixes)
    return history.hypotheses(memories[0].real.size(0), options.beam, options.length_penalty)


def _steps_between_checks(device: torch.device) -> int:
    """Asking which sentences are done makes the host wait for a GPU."""
    return 1 if device.type == "cpu" else 8


@torch.inference_mode()  # not around the hypotheses, which fairseq changes in place
def _search(
    ensemble: Ensemble, memories: Sequence[Memory], options: SearchOptions, prefixes: Tensor | None
) -> History:
    batch, device = memories[0].real.size(0), ensemble.device
    memories = [memory.for_search() for memory in memories]
    zeros = torch.zeros(batch, 1, dtype=torch.long, device=device)
    beams = _Beams(
        sentences=torch.arange(batch, device=device),
        finished=zeros[:, 0],
        scores=zeros.float(),
        nodes=zeros - 1,
        words=zeros,
        states=ensemble.initial_states(memories),
        memories=memories,
    )
    history = History()
    for step in range(options.max_length + 1):
        forced = None
        if prefixes is not None and step < min(prefixes.size(1), options.max_length):
            forced = prefixes[beams.sentences, step]
        scores, places, states = _expand(ensemble, beams, step, forced, options)
        _keep_best(beams, scores, places, states, ensemble.width, history, options)

        if (step + 1) % _steps_between_checks(device) == 0:
            live = ((beams.finished < options.beam) & (scores[:, 0] > -math.inf)).nonzero()[:, 0]
            if live.size(0) < scores.size(0):
                refuse_nan(scores)
                if live.size(0) == 0:
                    break
                beams = beams.select(live)
    refuse_nan(scores)
    return history


def _expand(
    ensemble: Ensemble, beams: _Beams, step: int, forced: Tensor | None, options: SearchOptions
) -> tuple[Tensor, Tensor, list[State]]:
    """Advance every beam, a block of sentences at a time; see `best_candidates`."""
    live, width = beams.scores.shape
    at_once = max(1, ensemble.rows_at_once // width)
    best, advanced = [], []
    for start in range(0, live, at_once):
        stop = start + at_once
        memories, states = beams.memories, beams.states
        if live > at_once:
            memories = [memory.between(start, stop) for memory in memories]
            states = [state.between(start * width, stop * width) for state in states]
        words = beams.words[start:stop].flatten() if step else None
        states, log_probs = ensemble.step(memories, words, states)
        constrain(log_probs, step, None if forced is None else forced[start:stop], options)
        best.append(best_candidates(log_probs, beams.scores[start:stop], 2 * options.beam))
        advanced.append(states)
    scores, places = best[0] if len(best) == 1 else map(torch.cat, zip(*best, strict=True))
    if forced is not None:
        # A prefix that holds the whole sentence leaves one hypothesis; fairseq repeats it.
        whole = (forced == EOS).unsqueeze(1)
        scores = torch.where(whole, scores[:, :1], scores)
        places = torch.where(whole, places[:, :1], places)
    return scores, places, join_blocks(advanced)


def constrain(log_probs: Tensor, step: int, forced: Tensor | None, options: SearchOptions) -> None:
    """Rule out, in place, the words that may not come next."""
    log_probs[:, PAD] = -math.inf
    if options.unk_penalty:
        log_probs[:, UNK] -= options.unk_penalty
    if step == options.max_length:
        log_probs[:, :EOS] = -math.inf
        log_probs[:, EOS + 1 :] = -math.inf
    if forced is not None:
        forced = forced.repeat_interleave(log_probs.size(0) // forced.size(0)).unsqueeze(1)
        allowed = log_probs.gather(1, forced)
        log_probs.masked_fill_(forced != PAD, -math.inf).scatter_(1, forced, allowed)
    elif step < options.min_length:
        log_probs[:, EOS] = -math.inf


def _keep_best(
    beams: _Beams,
    scores: Tensor,
    places: Tensor,
    states: list[State],
    width: int,
    history: History,
    options: SearchOptions,
) -> None:
    """Record the candidates, and make the best unfinished ones the new beams."""
    origins, words = places // width, places % width
    ends = (words == EOS) & (scores > -math.inf)
    kept = ends.argsort(stable=True)[:, : options.beam]
    ends[:, options.beam :] = False
    sentences = beams.sentences.unsqueeze(1).expand_as(words)
    parents = beams.nodes.gather(1, origins)

    live, before = beams.scores.shape
    rows = origins.gather(1, kept)
    rows += torch.arange(0, live * before, before, device=rows.device).unsqueeze(1)
    beams.states = [state.reorder(rows.flatten()) for state in states]
    beams.nodes = history.add(Candidates(sentences, words, scores, parents, ends), kept)
    beams.finished = beams.finished + ends.sum(1)
    beams.scores = scores.gather(1, kept)
    # A beam that scores -inf or NaN may hold a word past the vocabulary.
    beams.words = torch.where(beams.scores > -math.inf, words.gather(1, kept), PAD)
