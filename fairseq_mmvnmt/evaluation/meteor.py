"""METEOR 1.5. Every number comes from the user's copy of the official jar."""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation.metrics import Measured, References, Statistics

STATISTICS = 23  # two lengths, two of function words, 16 of matches, chunks, two of matched words
_CHUNKS = 20
# METEOR reads numbers in Java's locale, and its paraphrases in Java's default encoding.
_JAVA = ["java", "-Xmx2G", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]


class NoNormalizerError(InputError):
    """METEOR has `-norm` for only some languages."""


class MeteorProcess:
    """The jar in its `-stdio` mode. It stays up, as loading the paraphrases takes seconds."""

    def __init__(self, jar: Path, language: str, normalize: bool) -> None:
        self._jar, command = jar, [*_JAVA, "-jar", str(jar.resolve())]
        if not jar.is_file():
            raise InputError(f"There is no METEOR jar at {jar}.")
        try:
            usage = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError:
            raise InputError("METEOR needs Java, and there is no `java` on the PATH.") from None
        if b"Meteor version 1.5" not in usage.stdout + usage.stderr:
            raise InputError(f"{jar} is not METEOR 1.5.")
        self.signature = f"version:1.5|lang:{language}|norm:{'yes' if normalize else 'no'}"
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, "-", "-", "-stdio", "-l", language, *["-norm"] * normalize],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            encoding="utf-8",
        )
        # The COCO toolkit's build answers EVAL with two lines. Only SCORE's answer has spaces.
        self._answers = 0
        line = self._ask(f"EVAL ||| {'1 ' * STATISTICS}\nSCORE ||| a ||| a")
        while " " not in line:
            self._answers, line = self._answers + 1, self._ask()

    def statistics(self, hypotheses: Sequence[str], references: References) -> Statistics:
        """Rows that can be summed."""
        rows = np.zeros((len(hypotheses), STATISTICS))
        for row, texts in zip(rows, zip(*references, hypotheses, strict=True), strict=True):
            fields = (text.replace("|||", "¦¦¦").replace("\r", " ") for text in texts)
            row[:] = self._ask(" ||| ".join(["SCORE", *fields])).split()
        # When METEOR adds sentences up, one that matches whole and in order counts no chunk.
        matches = rows[:, 4:_CHUNKS].reshape(len(rows), -1, 2).sum(1)
        rows[(matches == rows[:, :2]).all(1) & (rows[:, _CHUNKS] == 1), _CHUNKS] = 0
        return rows

    def score(self, totals: Sequence[float]) -> float:
        answer = self._ask(f"EVAL ||| {' '.join(f'{total:.6f}' for total in totals)}")
        for _ in range(1, self._answers):
            self._ask()
        return 100 * float(answer)

    def _ask(self, question: str | None = None) -> str:
        assert self._process.stdin and self._process.stdout
        if question is not None:
            with suppress(BrokenPipeError):
                print(question, file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline().strip():
            return answer
        self._errors.seek(0)
        printed = self._errors.read().decode(errors="replace")
        self.close()
        kind = NoNormalizerError if "No normalizer" in printed else InputError
        cause = printed.split("Exception: ", 1)[-1].partition("\n")[0]
        raise kind(f"{self._jar} stopped: {cause}")

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process, self._errors:
            pass


class Meteor:
    def __init__(self, process: MeteorProcess, references: References, lowercase: bool) -> None:
        self._process, self._fold = process, str.lower if lowercase else str
        self._references = [list(map(self._fold, lines)) for lines in references]
        case = "lc" if lowercase else "mixed"
        self.signature = f"nrefs:{len(references)}|case:{case}|{process.signature}"

    def __call__(self, hypotheses: Sequence[str]) -> Measured:
        statistics = self._process.statistics(list(map(self._fold, hypotheses)), self._references)
        return Measured(statistics, self._process.score)
