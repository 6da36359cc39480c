"""Which of two translations a model prefers."""

from collections.abc import Sequence

from fairseq_mmvnmt.inference.translator import Score

TIE = 0.5
_ROUNDING = 1e-5  # nats a token: one sentence's score differs a little between batches


def margins(correct: Sequence[Score], wrong: Sequence[Score]) -> list[float]:
    """In nats a token. CoMMuTE's rule is that the lower perplexity wins."""
    pairs = zip(correct, wrong, strict=True)
    return [a.log_prob / a.tokens - b.log_prob / b.tokens for a, b in pairs]


def credit(margin: float) -> float:
    """1 for a win. A tie, as between two unknown words, is a half, so that chance stays 50%."""
    return TIE if abs(margin) < _ROUNDING else float(margin > 0)
