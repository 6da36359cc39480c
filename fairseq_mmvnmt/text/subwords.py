"""SentencePiece, set up so that splitting a line and joining it again changes nothing."""

import io
import re
from collections.abc import Iterable, Sequence

from fairseq_mmvnmt.errors import InputError

SPACE = "\u2581"
MAX_TOKENS = 1024  # in a sentence, with its end
SPECIAL_PIECES = 4  # <s>, <pad>, </s> and <unk>, numbered as in a fairseq dictionary
_BYTE_PIECES = {f"<0x{value:02X}>": bytes([value]) for value in range(256)}
_WORTH_THREADS = 100  # lines; given a list, SentencePiece spends a millisecond on threads
_MOST_TRAINING_LINES = 2_000_000


class Subwords:
    """A SentencePiece model. A character that it has not seen is spelt in bytes."""

    def __init__(self, model: bytes) -> None:
        import sentencepiece  # late, so that `mmvnmt doctor` starts without it

        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.pieces: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))

    @staticmethod
    def train(
        lines: Iterable[str], size: int, reserved: Sequence[str] = (), split_digits: bool = False
    ) -> "Subwords":
        """Learn at most `size` BPE pieces; a small corpus gets fewer. `reserved` stay whole."""
        import sentencepiece

        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                # fairseq splits at any white space, so no piece may hold a tab or the like.
                sentence_iterator=(re.sub(r"[^\S ]", " ", line) for line in lines),
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                input_sentence_size=_MOST_TRAINING_LINES,
                character_coverage=1.0,
                byte_fallback=True,
                user_defined_symbols=list(reserved),
                split_digits=split_digits,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                bos_id=0,
                pad_id=1,
                eos_id=2,
                unk_id=3,
                minloglevel=2,
            )
        except RuntimeError as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise InputError(
                    f"--vocab-size {size} is too small: this text's characters need {needed[1]}."
                ) from None
            if "sentences_.empty" in str(error):
                raise InputError("Every line of the training text is empty, or too long.") from None
            raise InputError(f"SentencePiece cannot learn from this text: {error}") from None
        return Subwords(model.getvalue())

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Piece numbers, without an end of sentence."""
        # SentencePiece would turn the user's own U+2581 into a space. So it travels as a
        # line feed, which no line holds, and is then spelt in bytes.
        ready, encode = [line.replace(SPACE, "\n") for line in lines], self._processor.encode
        encoded = encode(ready) if len(ready) >= _WORTH_THREADS else list(map(encode, ready))
        stand_in, *spelling = self._processor.piece_to_id(
            [f"<0x{value:02X}>" for value in f"\n{SPACE}".encode()]
        )
        return [
            [new for old in ids for new in (spelling if old == stand_in else [old])]
            if SPACE in line
            else ids
            for line, ids in zip(lines, encoded, strict=True)
        ]


def join_pieces(pieces: Iterable[str]) -> str:
    """The text that SentencePiece pieces spell, always on one line."""
    spelt = b"".join(
        _BYTE_PIECES.get(piece) or piece.replace(SPACE, " ").encode() for piece in pieces
    )
    return spelt.decode(errors="replace").removeprefix(" ").replace("\n", " ")


def subword_scheme(symbols: Sequence[str]) -> str | None:
    """fairseq's `--post-process` name for the subwords among `symbols`; None for words."""
    if any(symbol.startswith(SPACE) for symbol in symbols):
        return "sentencepiece"
    if any(symbol.endswith("@@") and symbol.strip("@") for symbol in symbols):
        return "subword_nmt"
    return None
