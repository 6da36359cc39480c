"""Which of sacrebleu's tokenisers suits some references."""

import logging
from collections.abc import Iterable
from importlib.util import find_spec

from fairseq_mmvnmt.text.form.description import FormEvidence

logger = logging.getLogger(__name__)

TOKENIZERS = ["none", "13a", "intl", "char", "zh", "ja-mecab", "ko-mecab"]


def bleu_tokenizer(references: Iterable[str]) -> str:
    """`none` for tokenised text, `13a` for raw text, or the usual one of a script with no spaces.

    The last is logged, since for Japanese it depends on what is installed.
    """
    evidence = FormEvidence(references)
    if evidence.majority("spaced") is not False:
        return "13a" if evidence.majority("tokenized") is False else "none"
    lines = evidence.unspaced_scripts
    if 2 * lines["Thai"] > lines.total():
        tokenizer = "char"
    elif 4 * lines["Kana"] > lines.total():
        tokenizer = "ja-mecab" if find_spec("MeCab") and find_spec("ipadic") else "char"
    else:
        tokenizer = "zh"
    logger.info(f"the references have no spaces between words, so BLEU tokenises with {tokenizer}")
    return tokenizer
