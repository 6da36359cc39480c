"""A translation with the image's effect on its words, in one line."""

from collections.abc import Iterable

from fairseq_mmvnmt.inference.image_effect import WordEffect

_LEAST_SHOWN = 0.1  # nats

EFFECT_LEGEND = "In brackets: the nats that the image adds to a word, against no image."


def with_effects(effects: Iterable[WordEffect]) -> str:
    return " ".join(
        f"{word}[{effect:+.1f}]" if abs(effect) >= _LEAST_SHOWN else word
        for word, effect in effects
    )
