"""Table 1 of Sahashi et al., their agreement with the oracle, and their Figures 5 and 6."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu, corpus_score
from fairseq_mmvnmt.rescoring import cosines
from fairseq_mmvnmt.rescoring.feature import Chunk, Context, Feature
from fairseq_mmvnmt.rescoring.mapping import Mapping
from fairseq_mmvnmt.text.nbest.merging import Sentence, in_chunks

_ORACLE = "BLEU oracle"
_WIDE_GAP = 30
_BAR = 40


def paper_table(
    sentences: Iterator[Sentence],
    mappings: Sequence[Mapping],
    features: Sequence[Feature],
    context: Context,
    bleu: CandidateBleu,
    smt_sizes: Sequence[int],
) -> Iterator[str]:
    """Markdown. Each sentence has an SMT list and then an NMT list. Each feature has a row."""
    if len({(m.forward.sha256, m.backward.sha256, m.pooling) for m in mappings}) > 1:
        raise InputError("The mappings of one table must share their checkpoints and pooling.")
    if len({mapping.kind for mapping in mappings}) < len(mappings):
        raise InputError("The mappings of one table must be of different kinds.")
    columns = [(smt, 0) for smt in smt_sizes] + [(smt, 1) for smt in (0, *smt_sizes)]
    encoders = cosines.encoders_of(mappings[0]) if mappings else None
    totals: dict[str, Any] = defaultdict(lambda: np.zeros((len(columns), 10), np.int64))
    agreements: dict[str, list[bool]] = defaultdict(list)
    own_bests, longest = [], 0
    for chunk in in_chunks(sentences):
        flat, ends = Chunk.of(chunk, context), np.cumsum([len(one.texts) for one in chunk])
        methods, by_candidate = {}, {}
        if encoders:
            source, target = encoders
            sources, candidates = source.of_text(flat.sources), target.of_text(flat.candidates)
            methods["reference vector"] = cosines.reference_cosines(target, candidates, chunk)
            for one in mappings:
                by_candidate[f"{one.kind} map"] = cosines.mapped_cosines(one, sources, candidates)
        for feature in features:
            by_candidate[feature.name.replace("_", " ")] = feature.columns(flat)[feature.name]
        methods |= {name: np.split(values, ends[:-1]) for name, values in by_candidate.items()}
        for i, sentence in enumerate(chunk):
            counts = bleu.statistics(sentence.texts, sentence.references)
            scores = bleu.sentence_scores(counts)
            smt, nmt = map(list, sentence.systems)
            longest = max(longest, len(smt))
            allowed = [np.array(smt[:a] + nmt[:b]) for a, b in columns]
            pair = np.array([smt[0], nmt[0]])
            own_bests.append(scores[pair])
            rankers: dict[str, Any] = {_ORACLE: scores, **{n: m[i] for n, m in methods.items()}}
            for name, values in rankers.items():
                totals[name] += counts[[places[values[places].argmax()] for places in allowed]]
                agreements[name].append(values[pair].argmax() == scores[pair].argmax())

    yield _row("SMT candidates", *(smt for smt, _ in columns))
    yield _row("---", *["---:"] * len(columns))
    yield _row("NMT candidates", *(nmt for _, nmt in columns))
    for name, rows in totals.items():
        yield _row(name, *(f"{corpus_score(row):.2f}" for row in rows))

    if longest < max(smt_sizes):
        yield f"\nNo sentence has more than {longest} distinct SMT candidates."

    smt_bleu, nmt_bleu = np.array(own_bests).T
    gaps = np.abs(nmt_bleu - smt_bleu)
    subsets = gaps > 0, gaps >= _WIDE_GAP
    yield f"\nAgreement with the {_ORACLE} in choosing between the two systems' own bests:\n"
    labels = "sentence BLEU differs", f"by {_WIDE_GAP} or more"
    yield _row("method", *(f"{a} ({b.sum():,})" for a, b in zip(labels, subsets, strict=True)))
    yield _row("---", "---:", "---:")
    for name, agreed in list(agreements.items())[1:]:
        yield _row(
            name, *(f"{np.array(agreed)[s].mean():.1%}" if s.any() else "-" for s in subsets)
        )

    for title, values in (
        ("Sentence BLEU of the SMT's best", smt_bleu),
        ("Sentence BLEU of the NMT's best", nmt_bleu),
        ("Sentence BLEU, NMT minus SMT", nmt_bleu - smt_bleu),
    ):
        yield f"\n{title}:\n"
        yield from _histogram(values)


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _histogram(values: np.ndarray) -> Iterator[str]:
    """Bins of 10, with exactly 0 in a bin of its own."""
    bins = Counter((np.sign(values) * np.ceil(np.abs(values).round(6) / 10)).astype(int).tolist())
    for place in range(min(*bins, 0), max(*bins, 0) + 1):
        low = 10 * (place - (place > 0))
        label = f"{low} to {low + 10}" if place else "0"
        bar = "#" * round(_BAR * bins[place] / max(bins.values()))
        yield f"    {label:>11} {bins[place]:6,} {bar}".rstrip()
