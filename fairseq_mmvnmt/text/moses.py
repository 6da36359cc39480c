"""Multi30k's preparation of raw text: lower-case, normalise punctuation, tokenise."""

from collections.abc import Iterable, Iterator

from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer


def tokenize_like_multi30k(lines: Iterable[str], language: str) -> Iterator[str]:
    """Like the `lc.norm.tok` files, this keeps Moses's escapes, such as `&apos;`."""
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    for line in lines:
        # One of Moses's rules for quotation marks matches the end of the line.
        yield tokenizer.tokenize(normalizer.normalize(f"{line.lower()}\n"), return_str=True)


def detokenize(lines: Iterable[str], language: str) -> Iterator[str]:
    """Joins punctuation to its words and undoes the escapes. The text stays in lower case."""
    detokenizer = MosesDetokenizer(language)
    return (detokenizer.detokenize(line.split()) for line in lines)
