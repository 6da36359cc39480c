"""Learning a `Mapping` from sentence pairs: least squares, the paper's MLP, or contrastively."""

import logging
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu
from fairseq_mmvnmt.rescoring.cosines import apply_layers
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile, check_opposite
from fairseq_mmvnmt.rescoring.mapping import Layers, Mapping
from fairseq_mmvnmt.rescoring.vectors import SentenceEncoder
from fairseq_mmvnmt.text.nbest.merging import Inputs, in_chunks, merged

logger = logging.getLogger(__name__)

MAX_PAIRS = 200_000  # more are thinned evenly
HARD_NEGATIVES = 8  # for each sentence
_RIDGE = 1e-6  # of the inputs' mean energy; it only settles directions that no pair spans
_BATCH = 256
_TEMPERATURE = 0.05


class Pairs(NamedTuple):
    sources: Tensor  # (pairs, source width)
    targets: Tensor  # (pairs, target width)


class PairsWithNegatives(NamedTuple):
    """Pairs that come with wrong candidates from n-best lists."""

    pairs: Pairs
    negatives: Tensor  # (pairs, HARD_NEGATIVES, target width)


def fit_mapping(
    kind: str,
    pooling: str,
    forward: HashedFile,
    backward: HashedFile,
    lists: Inputs | None,
    epochs: int,
    seed: int,
) -> Mapping:
    check_opposite(forward, backward)
    source, target = (SentenceEncoder(r.path, r.data, pooling) for r in (forward, backward))
    sides = (source, forward.data), (target, backward.data)
    train, valid = (_pairs(sides, split) for split in ("train", "valid"))
    logger.info(f"fitting the {kind} map on {len(train.sources):,} pairs")
    torch.manual_seed(seed)
    layers: tuple[Layers, Layers]
    if kind == "linear":
        weight, bias = least_squares(*train)
        layers = [(weight.numpy(), bias.numpy())], []
    elif kind == "mlp":
        layers = _fit_mlp(train, valid, epochs), []
    else:
        assert lists is not None
        layers = _fit_contrastive(train, valid, _hard_negatives(lists, source, target), epochs)
    accuracy = retrieval_accuracy(
        apply_layers(layers[0], valid[0]), apply_layers(layers[1], valid[1])
    )
    logger.info(f"retrieval accuracy among {len(valid.sources):,} validation pairs: {accuracy:.1%}")
    return Mapping(kind, pooling, forward, backward, *layers)


def retrieval_accuracy(sources: Tensor, targets: Tensor) -> float:
    """How often a source's own translation is the nearest of all, or equal to the nearest."""
    targets = F.normalize(targets)
    nearest = torch.cat([(rows @ targets.t()).argmax(1) for rows in sources.split(_BATCH)])
    return float(((targets[nearest] - targets).norm(dim=1) < 1e-4).float().mean())


def least_squares(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The W and b that minimise Σ |W x + b - y|²."""
    gram = cross = torch.zeros((), dtype=torch.float64)
    for rows, outputs in zip(x.split(8192), y.split(8192), strict=True):
        inputs = F.pad(rows, (0, 1), value=1).double()
        gram, cross = gram + inputs.t() @ inputs, cross + inputs.t() @ outputs.double()
    ridge = _RIDGE * gram.diagonal()[:-1].mean() * torch.eye(len(gram))
    solution = torch.linalg.solve(gram + ridge, cross).float()
    return solution[:-1].t().contiguous(), solution[-1]


def _pairs(sides: Sequence[tuple[SentenceEncoder, Path]], split: str) -> Pairs:
    """Each side is an encoder and its data folder."""
    (source, first), (target, second) = sides
    sources, targets = (encoder.stored_sentences(data, split, MAX_PAIRS) for encoder, data in sides)
    if len(sources) != len(targets):
        raise InputError(f"{first} and {second} have different numbers of {split} pairs.")
    limits = source.model.source.max_tokens, target.model.source.max_tokens
    pairs = zip(sources, targets, strict=True)
    usable = [(x, y) for x, y in pairs if len(x) <= limits[0] and len(y) <= limits[1]]
    return Pairs(source.vectors([x for x, _ in usable]), target.vectors([y for _, y in usable]))


def _train(
    network: nn.Module,
    loss: Callable[[Tensor], Tensor],
    validation_loss: Callable[[], Tensor],
    examples: int,
    epochs: int,
) -> None:
    """Adam over batches of example numbers, keeping the epoch that is best on validation."""
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    best = math.inf, 0, network.state_dict()
    for epoch in range(1, epochs + 1):
        network.train()
        for batch in torch.randperm(examples).split(_BATCH):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            if (reached := float(validation_loss())) < best[0]:
                best = reached, epoch, deepcopy(network.state_dict())
    network.load_state_dict(best[2])
    logger.info(f"epoch {best[1]} of {epochs} is the best, with validation loss {best[0]:.5f}")


def _layers(network: nn.Module) -> Layers:
    linear = [module for module in network.modules() if isinstance(module, nn.Linear)]
    return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in linear]


def _fit_mlp(train: Pairs, valid: Pairs, epochs: int) -> Layers:
    network = nn.Sequential(nn.Dropout(0.1))
    for width in (train.sources.size(1), 512, 512):
        network.extend([nn.Linear(width, 512), nn.ReLU()])
    network.append(nn.Linear(512, train.targets.size(1)))
    _train(
        network,
        lambda batch: F.mse_loss(network(train.sources[batch]), train.targets[batch]),
        lambda: F.mse_loss(network(valid.sources), valid.targets),
        len(train.sources),
        epochs,
    )
    return _layers(network)


def _hard_negatives(
    lists: Inputs, source: SentenceEncoder, target: SentenceEncoder
) -> PairsWithNegatives:
    """For each sentence, candidates spread through its lists that are not the reference."""
    bleu = CandidateBleu("none")
    parts = []
    for chunk in in_chunks(merged(lists)):
        rows = []
        for sentence in chunk:
            scores = bleu.sentence_scores(bleu.statistics(sentence.texts, sentence.references))
            if len(wrong := (scores < 99.99).nonzero()[0]):
                spread = (wrong[i * len(wrong) // HARD_NEGATIVES] for i in range(HARD_NEGATIVES))
                rows.append(
                    (sentence, [sentence.references[0], *(sentence.texts[i] for i in spread)])
                )
        if rows:
            vectors = target.of_text([text for _, texts in rows for text in texts])
            vectors = vectors.unflatten(0, (len(rows), -1))
            parts.append((source.of_text([sentence.source for sentence, _ in rows]), vectors))
    if not parts:
        raise InputError("Every candidate in the lists equals its reference; none is a negative.")
    sources, vectors = map(torch.cat, zip(*parts, strict=True))
    return PairsWithNegatives(Pairs(sources, vectors[:, 0]), vectors[:, 1:])


def _fit_contrastive(
    train: Pairs, valid: Pairs, hard: PairsWithNegatives, epochs: int
) -> tuple[Layers, Layers]:
    """A linear layer for each side. A source must pick its translation out of the batch's."""
    width = train.targets.size(1)
    to_source, to_target = nn.Linear(train.sources.size(1), width), nn.Linear(width, width)
    centre = train.targets.mean(0)
    to_source.weight.data, to_source.bias.data = least_squares(
        train.sources, train.targets - centre
    )
    to_target.weight.data, to_target.bias.data = torch.eye(width), -centre

    def contrast(pairs: Pairs, rows: Tensor, negatives: Tensor | None = None) -> Tensor:
        aims = F.normalize(to_source(pairs.sources[rows]))
        cosines = aims @ F.normalize(to_target(pairs.targets[rows])).t()
        if negatives is not None:
            own = F.normalize(to_target(negatives[rows]), dim=2) @ aims.unsqueeze(2)
            cosines = torch.cat([cosines, own[:, :, 0]], 1)
        return F.cross_entropy(cosines / _TEMPERATURE, torch.arange(len(rows)))

    def loss(batch: Tensor) -> Tensor:
        listed = torch.randperm(len(hard.negatives))[: _BATCH // 4]
        return contrast(train, batch) + contrast(hard.pairs, listed, hard.negatives)

    held_out = torch.arange(min(len(valid.sources), 4096))
    network = nn.ModuleList([to_source, to_target])
    _train(network, loss, lambda: contrast(valid, held_out), len(train.sources), epochs)
    return _layers(to_source), _layers(to_target)
