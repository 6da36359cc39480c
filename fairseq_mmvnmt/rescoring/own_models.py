"""Scores candidates with exported models and checkpoints, alone or as an ensemble."""

import math
from collections.abc import Sequence

import torch
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError, as_lines_of
from fairseq_mmvnmt.inference.examples import Examples
from fairseq_mmvnmt.inference.loading import load_engine
from fairseq_mmvnmt.portable.loading import check_same_text
from fairseq_mmvnmt.portable.model import Conditions
from fairseq_mmvnmt.rescoring.feature import Chunk
from fairseq_mmvnmt.rescoring.hashed_file import HashedFile
from fairseq_mmvnmt.text.no_source import NO_SOURCE


class OwnModels:
    def __init__(self, members: Sequence[HashedFile], name: str, translates: bool) -> None:
        self._name, paths = name, [member.path for member in members]
        self._models = [load_engine([member.path], member.data) for member in members]
        check_same_text(self._models, paths)
        if (self._models[0].source.language != NO_SOURCE) != translates:
            kind = "a translation model" if translates else "one from `train --language-model`"
            raise InputError(f"The {name} feature needs {kind}, and {paths[0]} is not.")

    def log_probs(self, chunk: Chunk, of_source: bool) -> list[tuple[float, int]]:
        """Each candidate's total and its number of tokens, or those of its source."""
        context, models = chunk.context, self._models
        conditions = Conditions(context.images.mode)
        reads, writes = models[0].source, models[0].target
        for_sources, for_candidates = (writes, reads) if of_source else (reads, writes)
        by_number = dict(zip(chunk.numbers, chunk.sources, strict=True))
        for_sources.style.check_case([*by_number.values()], "the sources")
        for_candidates.style.check_case(chunk.candidates, "the candidates")
        with as_lines_of(context.source_name, [*by_number]):
            encoded = dict(zip(by_number, for_sources.encode([*by_number.values()]), strict=True))
        origin = context.source_name and f"a candidate for {context.source_name}"
        with as_lines_of(origin, chunk.numbers):
            candidates = for_candidates.encode(chunk.candidates)
        sources = [encoded[number] for number in chunk.numbers]
        given, scored = (candidates, sources) if of_source else (sources, candidates)
        needs = [need for model in models for need in model.image_needs(conditions)]
        served = context.images.served_to(needs, self._name)
        images = served and served.select(chunk.numbers)

        # An ensemble's probability of a token is the mean of its members'.
        members, count = sum(model.members for model in models), len(scored)
        with tqdm(desc=self._name, total=count * len(models), unit="text", delay=3) as bar:
            examples = Examples(given, images, scored, lambda part: bar.update(round(part * count)))
            shares = [
                torch.cat(model.token_log_probs(examples, conditions))
                + math.log(model.members / members)
                for model in models
            ]
        by_token = torch.stack(shares).logsumexp(0).split(list(map(len, scored)))
        return [(float(scores.sum()), len(scores)) for scores in by_token]
