"""`--eval-meteor`: METEOR of the translations that `--eval-bleu` makes."""

import atexit
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.logging import metrics

from fairseq_mmvnmt.data.codec import Codec
from fairseq_mmvnmt.evaluation.meteor import STATISTICS, MeteorProcess

_KEYS = [f"_meteor_{number}" for number in range(STATISTICS)]  # ranks can only sum scalars


class ValidationMeteor:
    """Stands in for the task's generator, so that one search serves both metrics."""

    def __init__(self, generator: Any, jar: Path, language: str, codec: Codec, pad: int) -> None:
        self._generator, self._codec, self._pad = generator, codec, pad
        self._meteor = MeteorProcess(jar, language, normalize=False)
        atexit.register(self._meteor.close)
        self.log: dict[str, float] = {}  # of the latest batch

    def generate(self, models: list[Any], sample: dict[str, Any], **kwargs: Any) -> Any:
        found = self._generator.generate(models, sample, **kwargs)
        best = self._codec.decode((nbest[0]["tokens"] for nbest in found), as_stored=True)
        targets = (row[row != self._pad] for row in sample["target"])
        references = self._codec.decode(targets, as_stored=True, references=True)
        totals = self._meteor.statistics(best, [references]).sum(0)
        self.log = dict(zip(_KEYS, totals.tolist(), strict=True))
        return found

    def reduce_metrics(self, logs: list[dict[str, Any]]) -> None:
        totals = np.array([float(sum(log.get(key, 0) for log in logs)) for key in _KEYS])
        if totals.any():
            metrics.log_scalar("_meteor", totals)
            metrics.log_derived(
                "meteor", lambda meters: round(self._meteor.score(meters["_meteor"].sum), 2)
            )
