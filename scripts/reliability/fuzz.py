"""Feeds damaged lists and logs to their readers. Any exception but `InputError` is a fault."""

import argparse
import logging
import math
import random
import tempfile
from collections import Counter
from pathlib import Path

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from fairseq_mmvnmt.text.training_log import read_validations

SAMPLES = [
    "0 ||| ein |0-1| hund ||| d: 0 LM0= -4 ||| -1 ||| 0-0\n"
    "1 ||| ▁a ||| d: 1 LM0= -3 ||| -2 ||| 0-0\n",
    "0 ||| hu@@ nd ||| 0-0 ||| WordScores= -1 ||| F0= -1 ||| -1\n",
    "0 ||| ein hund ||| 0.2 0.3\n0 ||| der hund ||| 0.5 0.1\n1 |||  ||| 1 1\n",
    "x | INFO | y\nS-1\ta\nH-1\t-1\t▁b\nD-1\t-1\tb\nP-1\t-1 -2\n"
    "H-0\t-2\t<0xC3>\nD-0\t-2\t\nP-0\t-1\n",
    "ein hund\n\nläuft\n",
    "0 ||| a ||| -0.2\n0 ||| b ||| -0.5\n1 ||| c ||| -1\n",
    "0\t-0.2000\t<pad> a</s>\n0\t-0.5000\tb\n1\t-1.0000\t\n",
    "[INFO:sockeye] x\n0.200\ta\n-inf\t\n1.500\tb\n",
    "-0.2 ||| hu￭ nd ||| 0-0\n-0.5 ||| ｟mrk_case_modifier_C｠ a ％0020\n",
    "a ||| 0-0\t-0.25\nb ||| 0-0\t-1e-05\n",
    "a ||| 0.1,0.9 1,0\ndeu_Latn b ||| WordScores= -1\n",
    '{"score": 1, "scores": [[1], [2]], "sentence_id": 1, "translation": "a", '
    '"translations": ["a", "b"]}\n{"score": 1, "sentence_id": 2, "translation": "\\u00e4"}\n',
    '[{"translation_text": "a\\nb", "score": -1}, {"text": "c"}]\n{"id": 1, "hyp": ["a"]}\n',
    '{"id": 0, "prediction": "a"}\n{"id": 1, "prediction": "b"}\n',
    "e | valid on 'valid' subset | loss 2.5 | num_updates 9\n"
    '| valid | {"valid_loss": "1e3", "valid_num_updates": "12"}\n',
]
PIECES = [
    *(piece.encode() for piece in ("|||", "nan", "inf", "1e999", "9" * 5000, "H-", "▁", "٣", "²")),
    *(piece.encode() for piece in '\t\n\r \0\u2028\ufeff-=:.019[]{},"'),
    *(piece.encode() for piece in ("null", "[]", "NaN", "\\ud800", "[" * 5000, "</s>")),
    b"\xff",
]


def damaged(draws: random.Random) -> bytes:
    text = bytearray(draws.choice(SAMPLES).encode())
    for _ in range(draws.randint(1, 4)):
        start = draws.randrange(len(text) + 1)
        new = draws.choice([b"", draws.choice(PIECES), text[draws.randrange(start + 1) : start]])
        text[start : start + draws.choice([0, 1, 1, 5, 999])] = new
    return bytes(text)


def fuzz(path: Path, seeds: range) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for seed in seeds:
        path.write_bytes(text := damaged(random.Random(seed)))
        try:
            if b"valid" in text:
                assert read_validations(path)
            else:
                for sentence in read_nbest(path, per_sentence=[None, None, 2][seed % 3]):
                    scores = [entry.score for entry in sentence.entries]
                    assert scores and not any(map(math.isnan, scores))
                    assert scores == sorted(scores, reverse=True)
                    assert not any("\n" in entry.text for entry in sentence.entries)
            outcomes["read"] += 1
        except InputError as error:
            assert str(path) in str(error), error
            outcomes["refused"] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}: {text[:300]!r}") from error
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200_000)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        print(dict(fuzz(Path(folder, "input"), range(parser.parse_args().cases))))
