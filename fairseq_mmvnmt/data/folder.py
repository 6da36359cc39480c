"""What `mmvnmt prepare` records about a data folder."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fairseq_mmvnmt.errors import InputError, check_version
from fairseq_mmvnmt.text.casing import Casing
from fairseq_mmvnmt.text.subwords import Subwords

VERSION = 2  # version 1 has no case marks, and does not name the invented splits
RECORD = "prepared.json"
SUBWORDS = "sentencepiece.model"
CASING = "casing.json"
BPE_CODES = "bpe.codes"  # subword-nmt's, in a folder that the user made


@dataclass(frozen=True)
class FolderRecord:
    source: str
    target: str
    tokenized: bool  # lower-cased, normalised and tokenised as Multi30k is
    splits: dict[str, int]  # sentences in each
    case_marks: bool = False  # the binary data is in lower case, with marks; see `Casing`
    invented: list[str] = field(default_factory=list)  # splits that `mmvnmt train` made up

    @staticmethod
    def read(folder: Path) -> "FolderRecord | None":
        """None for a folder that `mmvnmt prepare` did not make."""
        path = folder / RECORD
        if not path.exists():
            return None
        try:
            fields = dict(json.loads(path.read_bytes()))
            check_version(fields.pop("version", None), VERSION, path)
            return FolderRecord(**fields)
        except (json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        fields = {"version": VERSION, **asdict(self)}
        (folder / RECORD).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")


def is_training(split: str) -> bool:
    """fairseq trains on train, train1, train2 and so on."""
    return re.fullmatch(r"train\d*", split) is not None


def needs_target(split: str) -> bool:
    return is_training(split) or re.fullmatch(r"valid\d*", split) is not None


def read_subwords(folder: Path) -> Subwords:
    try:
        return Subwords((folder / SUBWORDS).read_bytes())
    except RuntimeError:
        raise InputError(f"{folder / SUBWORDS} is not a SentencePiece model.") from None


def read_casings(folder: Path) -> dict[str, Casing]:
    """By language."""
    try:
        fields = json.loads((folder / CASING).read_bytes())
        return {language: Casing(**casing) for language, casing in fields.items()}
    except FileNotFoundError:
        raise InputError(lacks(folder, CASING)) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / CASING} is damaged: {error}") from None


def write_casings(folder: Path, casings: dict[str, Casing]) -> None:
    fields = {language: asdict(casing) for language, casing in casings.items()}
    (folder / CASING).write_bytes(json.dumps(fields, ensure_ascii=False).encode())


def lacks(folder: Path, name: str) -> str:
    return (
        f"`mmvnmt prepare` made {folder}, and its {name} is missing. Without that, text would "
        "not be prepared as in training. Copy the whole folder, or use `mmvnmt export`."
    )
