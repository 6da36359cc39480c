"""Multi30k's preparation of raw text: lower-case, normalise punctuation, tokenise."""

from collections.abc import Iterable, Iterator

from sacremoses import MosesPunctNormalizer, MosesTokenizer


def tokenize_like_multi30k(lines: Iterable[str], language: str) -> Iterator[str]:
    """Like the `lc.norm.tok` files, this keeps Moses's escapes, such as `&apos;`."""
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    for line in lines:
        yield tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True)
