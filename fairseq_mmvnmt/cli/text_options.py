"""Options on the form and order of text, which `evaluate` and `rescore` share."""

from typing import Any

from fairseq_mmvnmt.text.form.bleu_tokenizer import TOKENIZERS


def add_tokenize_and_case(parser: Any) -> None:
    parser.add_argument(
        "--tokenize",
        choices=TOKENIZERS,
        help="sacrebleu's (default: none for tokenised references, 13a for raw ones, and the "
        "usual one for a script without spaces)",
    )
    parser.add_argument("--case", choices=["mixed", "lower"], help="default: mixed")


def add_trust_order(parser: Any) -> None:
    parser.add_argument(
        "--trust-order",
        action="store_true",
        help="go on even if the lines or the lists seem to be in another order",
    )
