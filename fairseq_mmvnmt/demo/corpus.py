"""A synthetic English-German corpus in which only the image resolves one word a sentence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.text.lines import write_lines

IMAGE_WIDTH = 64

AMBIGUOUS = {
    "bat": ("eine fledermaus", "einen schläger"),
    "crane": ("einen kranich", "einen kran"),
    "seal": ("eine robbe", "ein siegel"),
    "trunk": ("einen koffer", "einen rüssel"),
}
_SUBJECTS = {
    "a man": "ein mann",
    "a woman": "eine frau",
    "a child": "ein kind",
    "a girl": "ein mädchen",
    "a boy": "ein junge",
    "an old man": "ein alter mann",
    "a young woman": "eine junge frau",
    "a tourist": "ein tourist",
}
_VERBS = {
    "sees": "sieht",
    "paints": "malt",
    "finds": "findet",
    "photographs": "fotografiert",
    "shows": "zeigt",
    "draws": "zeichnet",
}
_PLACES = {
    "in the park": "im park",
    "on the beach": "am strand",
    "in the garden": "im garten",
    "in the museum": "im museum",
    "on the street": "auf der straße",
    "at night": "in der nacht",
}


@dataclass(frozen=True)
class Example:
    source: str
    target: str
    senses: tuple[str, str]  # the nouns: the one in the image, then the other


def write_corpus(folder: Path, sizes: dict[str, int], seed: int = 0) -> dict[str, list[Example]]:
    """Write SPLIT.en, SPLIT.de and SPLIT.npy, and `swapped`: test, with the other sense's images.

    No split shares a source sentence with another. Each source comes once with each sense,
    so a model that cannot see the image gets exactly half of them right.
    """
    random = np.random.default_rng(seed)
    looks = {
        sense: random.normal(size=IMAGE_WIDTH) for pair in AMBIGUOUS.values() for sense in pair
    }
    frames = [(s, v, n, p) for s in _SUBJECTS for v in _VERBS for n in AMBIGUOUS for p in _PLACES]
    unused = iter(random.permutation(len(frames)))
    corpus = {}
    for split, size in sizes.items():
        examples, images = [], []
        for _ in range(size // 2):
            subject, verb, noun, place = frames[next(unused)]
            for shown, other in (AMBIGUOUS[noun], AMBIGUOUS[noun][::-1]):
                source = f"{subject} {verb} a {noun} {place} ."
                target = f"{_SUBJECTS[subject]} {_VERBS[verb]} {_PLACES[place]} {shown} ."
                examples.append(Example(source, target, (shown.split()[1], other.split()[1])))
                images.append(looks[shown] + random.normal(size=IMAGE_WIDTH))
        corpus[split] = examples
        features = np.array(images, np.float32)
        _write_split(folder / split, examples, features)
        if split == "test":
            _write_split(folder / "swapped", examples, features[np.arange(len(examples)) ^ 1])
    return corpus


def _write_split(prefix: Path, examples: list[Example], features: np.ndarray) -> None:
    write_lines(prefix.with_suffix(".en"), (example.source for example in examples))
    write_lines(prefix.with_suffix(".de"), (example.target for example in examples))
    np.save(prefix.with_suffix(".npy"), features)
