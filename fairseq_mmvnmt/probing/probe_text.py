"""A probe's result, for people to read."""

from collections.abc import Iterator

from fairseq_mmvnmt.evaluation.significance import SIGNIFICANT, TRIALS
from fairseq_mmvnmt.probing.effect_text import EFFECT_LEGEND, with_effects
from fairseq_mmvnmt.probing.probe import Probe
from fairseq_mmvnmt.probing.shares import CONFIDENCE

_VERDICTS = {
    "used": "the image is used. Real images give better translations than shuffled ones, and "
    "make the references more likely",
    "weak": "the image has a weak effect. Real images make the references more likely than "
    "shuffled ones do, but do not give measurably better translations",
    "ignored": "the image is ignored. Real images make the references no more likely than "
    "shuffled ones do, as far as this many sentences can show",
}
_DIGITS = {"BLEU": 2, "chrF": 2, "NLL": 4}


def describe(probe: Probe) -> Iterator[str]:
    yield f"{probe.split}: {probe.with_image:,} of {probe.sentences:,} sentences have an image"
    yield f"source mask: {probe.source_mask[:80]}"
    yield ""
    yield f"{'images':<10}" + "".join(f"{name:<20}" for name in _DIGITS) + "translations changed"
    for mode, scores in probe.scores.items():
        row = f"{mode:<10}"
        for name, digits in _DIGITS.items():
            p = f" (p={probe.p_values[mode][name]:.4f})" if mode in probe.p_values else ""
            row += f"{f'{scores[name]:.{digits}f}{p}':<20}"
        yield f"{row}{probe.changed.get(mode, '')}".rstrip()
    yield ""
    yield f"NLL is in nats a token. p is against real images ({TRIALS:,} paired randomisations)."
    for name, signature in probe.signatures.items():
        yield f"{name}: {signature}"
    for use in probe.latent:
        yield (
            f"KL: {use.kl:.3f} nats a sentence; "
            f"{use.active_dimensions} of {use.dimensions} dimensions are active"
        )
    for gate in probe.gates:
        yield f"gate: {gate:.4f} on average, from 0 (shut) to 1 (open)"
    if recovery := probe.recovery:
        yield ""
        yield f"Recovered, of {recovery.words:,} hidden words ({CONFIDENCE:.0%} intervals):"
        for mode, share in recovery.recovered.items():
            p = f"  p={recovery.p_values[mode]:.4f}" if mode in recovery.p_values else ""
            yield f"{mode:<10}{share}{p}"
    if probe.most_changed:
        yield ""
        yield EFFECT_LEGEND
    for change in probe.most_changed:
        yield ""
        yield f"sentence {change.sentence}: the real image adds {change.gain:+.2f} nats"
        for label in ("source", "reference", "real", "shuffled"):
            text = with_effects(change.effects) if label == "real" else getattr(change, label)
            yield f"  {label:<11}{text}"
    yield ""
    yield f"Verdict: {_VERDICTS[probe.verdict]} (threshold: p < {SIGNIFICANT})."
