"""The fairseq-train command of each stage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from fairseq_mmvnmt.data.stored_text import find_prefix, stored_side
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.options import flag
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.loading import read_one_model
from fairseq_mmvnmt.text.vocabulary import Vocabulary
from fairseq_mmvnmt.training import recipe
from fairseq_mmvnmt.training.fairseq_process import PLUGIN

_INHERITED = "stand_in_images", "text_only_prior"  # a later stage may switch them on
_NEVER = 10**9
_MOST_BETWEEN_SAVES = 1000  # updates


def typed_options(passed_on: Sequence[str]) -> dict[str, str]:
    """Each word of fairseq's options, with the one after it."""
    words = [part for word in passed_on for part in word.split("=", 1)]
    return dict(zip(words, [*words[1:], ""], strict=False))


@dataclass(frozen=True)
class Commands:
    data: Path
    languages: tuple[str, str]
    seed: int
    cpu: bool
    user_dir: Path | None
    stages: Sequence[recipe.Stage]
    passed_on: Sequence[str]  # the user's own, which come last and so win

    @cached_property
    def typed(self) -> dict[str, str]:
        return typed_options(self.passed_on)

    @cached_property
    def batches(self) -> float:
        """In an epoch, roughly."""
        tokens, number = 0, 0
        while prefixes := self._prefixes(f"train{number or ''}"):
            pairs = zip(prefixes, self._vocabularies, strict=True)
            tokens += np.max([stored_side(p, words, p).sizes for p, words in pairs], 0).sum()
            number += 1
        if not tokens:
            raise InputError(f"{self.data} has no train split in {' and '.join(self.languages)}.")
        return max(1, tokens / recipe.BATCH_TOKENS)

    def of(self, stage: recipe.Stage, updates: int, start: str | None, folder: Path) -> list[str]:
        ranks = 1 if self.cpu else max(1, torch.cuda.device_count())
        between_saves = min(-(-updates // 10), _MOST_BETWEEN_SAVES)
        options = {
            "--user-dir": self.user_dir or PLUGIN,
            "-s": self.languages[0],
            "-t": self.languages[1],
            "--arch": stage.architecture,
            **self._model_options(stage, updates, start),
            **recipe.COMMON_OPTIONS,
            "--warmup-updates": max(1, min(recipe.WARM_UP, updates // 3)),
            "--total-num-update": updates,
            "--max-update": updates,
            "--max-tokens": max(256, recipe.BATCH_TOKENS // ranks),
            "--max-tokens-valid": recipe.BATCH_TOKENS,
            "--distributed-world-size": ranks,
            "--cpu": self.cpu,
            "--seed": self.seed,
            "--warm-start": start,
            "--save-dir": folder,
            "--save-interval-updates": between_saves,
            "--validate-interval-updates": between_saves,
            "--keep-interval-updates": 1,
            "--no-epoch-checkpoints": True,
            "--save-interval": _NEVER,
            "--validate-interval": _NEVER,
            "--log-format": "json",
            "--log-interval": 10,
            **stage.options,
        }
        if self.typed.get("--lr-scheduler", "polynomial_decay") != "polynomial_decay":
            del options["--total-num-update"]
        if self.typed.get("--optimizer", "adam") not in ("adam", "fused_adam", "muon"):
            del options["--adam-betas"]
        words = [str(self.data)]
        for name, value in options.items():
            if value is not None and value is not False:
                words += [name] if value is True else [name, str(value)]
        return [*words, *self._passed_on_to(stage)]

    def _passed_on_to(self, stage: recipe.Stage) -> Iterator[str]:
        """Without the options that are for another stage."""
        own, last = (
            {flag(entry.name): kind for entry, kind, _ in find_architecture(name).option_fields}
            for name in (stage.architecture, self.stages[-1].architecture)
        )
        others = {name: kind for name, kind in last.items() if name not in own}
        if stage is not self.stages[0]:
            others["--both-directions"] = int  # each stage counts its updates from 0
        words = iter(self.passed_on)
        for word in words:
            name, equals, _ = word.partition("=")
            if name not in others:
                yield word
            elif not equals and others[name] is not bool:
                next(words, None)

    def _model_options(
        self, stage: recipe.Stage, updates: int, start: str | None
    ) -> dict[str, object]:
        """Of those that this architecture has. What its weights mean is as in the `start`."""
        architecture, (source, target) = find_architecture(stage.architecture), self._vocabularies
        saved = {} if start is None else read_one_model(start).description.options
        chosen = {
            "share_all_embeddings": source.hash == target.hash,
            "dropout": max(recipe.dropout(updates / self.batches), saved.get("dropout", 0)),
            **stage.model_options,
        }
        for entry, _, _ in architecture.option_fields:
            if entry.name in saved and not entry.metadata.get("adjustable"):
                chosen[entry.name] = saved[entry.name]
        chosen |= {name: saved[name] for name in _INHERITED if saved.get(name)}
        defaults = architecture.complete({})
        return {flag(k): value for k, value in chosen.items() if defaults.get(k, value) != value}

    @cached_property
    def _vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary.read(self.data / f"dict.{language}.txt") for language in self.languages]

    def _prefixes(self, split: str) -> list[Path]:
        found = [
            find_prefix(self.data, split, *pair) for pair in (self.languages, self.languages[::-1])
        ]
        return [prefix for prefix in found if prefix] if all(found) else []
