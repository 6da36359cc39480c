"""A small word aligner, by competitive linking (Melamed, 2000). It learns from what it aligns."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from tqdm import tqdm

Words = Sequence[str]
Links = dict[int, int]  # from a source word's place to that of its translation


def link_words(sources: Sequence[Words], targets: Sequence[Words]) -> list[Links]:
    """One to one, and the surest first: words that come in the same sentences, near each other."""
    pairs = list(zip(sources, targets, strict=True))
    in_source, in_target = (
        Counter(w for line in side for w in {*line}) for side in (sources, targets)
    )
    counted = tqdm(pairs, "counting words", unit="pair", delay=3)
    together = Counter(pair for a, b in counted for pair in itertools.product({*a}, {*b}))

    def link(source: Words, target: Words) -> Links:
        def strength(places: tuple[int, int]) -> float:
            (i, j), a, b = places, source[places[0]], target[places[1]]
            distance = abs((i + 0.5) / len(source) - (j + 0.5) / len(target))
            cosine = together[a, b] / math.sqrt(in_source[a] * in_target[b])
            return cosine * math.exp(-distance)

        links: Links = {}
        taken = set()
        candidates = itertools.product(range(len(source)), range(len(target)))
        for i, j in sorted(candidates, key=strength, reverse=True):
            if i not in links and j not in taken:
                links[i] = j
                taken.add(j)
        return links

    return [link(*pair) for pair in tqdm(pairs, "linking words", unit="pair", delay=3)]
