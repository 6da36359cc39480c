"""Beam search and forced scoring, through the calls that fairseq-generate makes."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.data import LanguagePairDataset
from fairseq.dataclass.configs import GenerationConfig

from fairseq_mmvnmt.data.folder_codecs import folder_codecs
from fairseq_mmvnmt.portable.exported import read_exported
from fairseq_mmvnmt.tasks.dataset import MultimodalDataset
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from scripts.benchmarks import translator
from scripts.benchmarks.duel import Round, Side, Work, duel
from scripts.benchmarks.printing import ratio, table
from scripts.benchmarks.recipes import set_up

LIST_LENGTH = 100
_QUICK = "Translator"


@dataclass(frozen=True)
class System:
    data: Path
    arguments: str  # of fairseq-train
    checkpoint: Path | None  # without one: random weights, and as many words as the mean source
    members: int = 1
    device: str = "cpu"

    def load(self) -> tuple[Any, list[Any]]:
        cfg, task = set_up(self.data, self.arguments, self.device)
        if self.checkpoint is None:
            torch.manual_seed(0)
            model = task.build_model(cfg.model)
        else:
            (model,), _ = checkpoint_utils.load_model_ensemble([str(self.checkpoint)], task=task)
        model.prepare_for_inference_(cfg)
        task.load_dataset("valid")
        return task, [deepcopy(model).to(self.device) for _ in range(self.members)]

    def generator(self, task: Any, models: list[Any], beam: int) -> Any:
        a, b = (
            (0, round(task.dataset("valid").sizes[:, 0].mean()))
            if self.checkpoint is None
            else (2, 10)
        )
        return task.build_generator(models, GenerationConfig(beam=beam, max_len_a=a, max_len_b=b))


def _round_of(dataset: Any, number: int, size: int) -> list[int]:
    return [i % len(dataset) for i in range(number * size, (number + 1) * size)]


def _collate(dataset: Any, groups: Sequence[Any]) -> list[dict[str, Any]]:
    return [dataset.collater([dataset[i] for i in group]) for group in groups]


def translating(system: System, beam: int, sentences: int, batch_size: int) -> Round:
    task, models = system.load()
    dataset, generator = task.dataset("valid"), system.generator(task, models, beam)

    def load(number: int) -> Callable[[], Work]:
        chosen = _round_of(dataset, number, sentences if number else min(sentences, 16))
        chosen.sort(key=dataset.size)
        batches = _collate(
            dataset, [chosen[i : i + batch_size] for i in range(0, len(chosen), batch_size)]
        )

        batches = utils.apply_to_sample(lambda x: x.to(system.device), batches)

        def run() -> Work:
            found = [n for batch in batches for n in task.inference_step(generator, models, batch)]
            return Work(len(found), lambda: [n[0]["tokens"].tolist() for n in found], len(batches))

        return run

    return load


def compare(
    systems: Mapping[str, System],
    beam: int,
    sentences: int,
    batch_sizes: Sequence[int],
    args: argparse.Namespace,
    with_short_cuts: Path | None = None,
) -> Iterator[str]:
    """The first system against each of the others, each at the batch size that is best for it.

    `with_short_cuts` is a trained model, which `Translator` runs against the same others.
    """
    sizes = sorted({min(size, sentences) for size in batch_sizes})
    sides: dict[str, Side] = {
        f"{name}, {size}": partial(translating, system, beam, sentences, size)
        for name, system in systems.items()
        for size in sizes
    }
    if with_short_cuts:
        load = partial(translator.ours, with_short_cuts, False)
        sources = translator.validation_text(args.data, with_short_cuts)[0]
        sides[_QUICK] = partial(translator.translating, load, sources, beam, sentences, sentences)
    results = duel(sides, args.rounds, args.threads, args.count)
    members = next(iter(systems.values())).members
    yield from table(f"Beam {beam}, {members} model(s), by batch size, sentences a second", results)
    ours, *peers = (
        max((f"{name}, {size}" for size in sizes), key=lambda side: median(results[side].rates))
        for name in systems
    )
    for peer in peers:
        yield from ratio(results, ours, peer)
        own, theirs = results[ours].outputs, results[peer].outputs
        same = sum(a == b for a, b in zip(own, theirs, strict=True))
        lengths = " and ".join(f"{mean(map(len, found)):.1f}" for found in (own, theirs))
        yield f"    mean lengths: {lengths}; same best hypothesis: {same} of {len(own)}"
        if with_short_cuts:
            yield from ratio(results, _QUICK, peer)
            written = read_exported(with_short_cuts).target.encode(results[_QUICK].outputs)
            yield f"    its mean length: {mean(map(len, written)):.1f}"


def scoring(system: System, nbest: Path, sentences: int, fast: bool) -> Round:
    """Scores each validation sentence's first 100 candidates, as a split whose sources repeat."""
    task, models = system.load()
    dataset = task.dataset("valid")
    _, codec = folder_codecs(system.data, task.cfg.source_lang, task.cfg.target_lang)
    lists = [[entry.text for entry in found.entries[:LIST_LENGTH]] for found in read_nbest(nbest)]
    task.cfg.generator = "fast" if fast else "fairseq"
    scorer = task.build_generator(models, GenerationConfig(score_reference=True))

    def load(number: int) -> Callable[[], Work]:
        sources: list[torch.Tensor] = []
        targets: list[torch.Tensor] = []
        for i in _round_of(dataset, number, sentences if number else 2):
            sources += [dataset[i]["source"]] * len(lists[i])
            targets += map(torch.tensor, codec.encode(lists[i]))
        dictionary = task.target_dictionary
        pairs = LanguagePairDataset(
            sources,
            [len(tokens) for tokens in sources],
            dictionary,
            targets,
            [len(tokens) for tokens in targets],
            dictionary,
            shuffle=False,
        )
        split = MultimodalDataset(pairs, "the lists", keep_sources_together=fast)
        # fairseq-generate's default size of batch.
        batches = _collate(split, split.batch_by_size(split.ordered_indices(), max_tokens=12000))
        batches = utils.apply_to_sample(lambda x: x.to(system.device), batches)

        def run() -> Work:
            found = [n for batch in batches for n in task.inference_step(scorer, models, batch)]
            ids = [i for batch in batches for i in batch["id"].tolist()]
            scores = {i: nbest[0]["score"] for i, nbest in zip(ids, found, strict=True)}
            return Work(len(found), lambda: [float(scores[i]) for i in sorted(scores)])

        return run

    return load
