"""What a decoder leaves in its text: special tokens, alignments and OpenNMT's marks."""

import re

JOINER, MARKUP = "￭", "｟"
ALIGNMENT = re.compile(r"(?:\s*WordScores=)?[-+0-9.e,;\s]*")  # hard or soft, or word scores

_SURELY_ALIGNED = re.compile(r"\s*(?:[0-9]+-[0-9]+(?: |$)|[0-9.e-]+,[0-9.e-]+[, ]|WordScores=)")
_SPECIAL = re.compile(
    r"(</?s>|<(?:pad|bos|eos|end_of_turn|extra_id_[0-9]+|\|\w+\|)>|\[(?:CLS|SEP|PAD)\])"
)
LANGUAGE_CODE = re.compile(r"(?:[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|__[a-z]{2,3}__) ?")
_JOINT = re.compile(f" ?{JOINER} ?")
_CAPITAL = re.compile(f"｟mrk_case_modifier_C｠ ({JOINER}?.)")
_CAPITALS = re.compile("｟mrk_begin_case_region_U｠ ([^｟]*) ｟mrk_end_case_region_U｠")
_ESCAPE = re.compile("％(00[2-9A-F][0-9A-F])")


def without_special_tokens(text: str) -> str:
    """Those at either end, with the language code that NLLB, mBART or M2M-100 puts first."""
    parts = _SPECIAL.split(text)  # words, a token, words, ...
    worded = [place for place in range(0, len(parts), 2) if parts[place].strip()]
    if len(parts) == 1 or not worded:
        return text if len(parts) == 1 else ""
    inner = parts[worded[0] : worded[-1] + 1]
    if "<s>" in inner or "</s>" in inner or len(inner) == len(parts):  # such as HTML's <s>
        return text
    return without_language_code("".join(inner).strip(" "))


def without_language_code(text: str) -> str:
    code = LANGUAGE_CODE.match(text)
    return text[code.end() :] if code else text


def ends_in_alignment(line: str) -> bool:
    """Marian and OpenNMT put alignments or word scores after the text, behind `|||`."""
    return "|||" in line and bool(_SURELY_ALIGNED.match(line.rpartition("|||")[2]))


def without_alignments(line: str) -> str:
    fields = line.split("|||")
    while len(fields) > 1 and ALIGNMENT.fullmatch(fields[-1]):
        fields.pop()
    return "|||".join(fields).rstrip(" ")


def without_opennmt_marks(text: str) -> str:
    text = _CAPITALS.sub(lambda region: region[1].upper(), text)
    text = _CAPITAL.sub(lambda letter: letter[1].upper(), text)
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), _JOINT.sub("", text))
