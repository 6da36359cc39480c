"""`--eval-bleu` and `--eval-meteor`, scored as `mmvnmt evaluate` would score them."""

import atexit
import itertools
import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import sacrebleu
from fairseq.logging import metrics
from torch import Tensor

from fairseq_mmvnmt.evaluation.meteor import STATISTICS, MeteorProcess
from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer
from fairseq_mmvnmt.text.form.spelling import UNKNOWN_WORD

logger = logging.getLogger(__name__)

_KEYS = [f"_meteor_{number}" for number in range(STATISTICS)]  # ranks can only sum scalars
_REFERENCES_TO_JUDGE = 2000


class ValidationScores:
    def __init__(self, task: Any) -> None:
        self._task = task
        self._meteor = None
        if jar := task.cfg.eval_meteor:
            self._meteor = MeteorProcess(Path(jar), task.cfg.target_lang, normalize=False)
            atexit.register(self._meteor.close)
        self.meteor_log: dict[str, float] = {}  # of the latest batch

    def bleu(self, best: Iterable[Tensor], targets: Tensor) -> Any:
        """Of one batch. An unknown word of a reference matches nothing."""
        translations = self._texts(best, "UNKNOWNTOKENINHYP")
        references = self._texts(targets, "UNKNOWNTOKENINREF")
        if self._task.cfg.eval_bleu_print_samples:
            logger.info(f"example hypothesis: {translations[0]}")
            logger.info(f"example reference: {references[0]}")
        if self._meteor:
            totals = self._meteor.statistics(translations, [references]).sum(0)
            self.meteor_log = dict(zip(_KEYS, totals.tolist(), strict=True))
        return self._bleu.corpus_score(translations, [references])

    def reduce_metrics(self, logs: list[dict[str, Any]]) -> None:
        totals = np.array([float(sum(log.get(key, 0) for log in logs)) for key in _KEYS])
        if (meteor := self._meteor) and totals.any():
            metrics.log_scalar("_meteor", totals)
            metrics.log_derived(
                "meteor", lambda meters: round(meteor.score(meters["_meteor"].sum), 2)
            )

    def _texts(self, sentences: Iterable[Tensor], unknown: str) -> list[str]:
        task, texts = self._task, []
        _, codec = task.codecs
        for tokens in sentences:
            if task.cfg.eval_bleu_remove_bpe and not codec.vocabulary.scheme:  # a rarer kind
                real = tokens[tokens != task.target_dictionary.pad()]
                texts.append(
                    task.target_dictionary.string(
                        real, task.cfg.eval_bleu_remove_bpe, unk_string=unknown
                    )
                )
            else:
                (text,) = codec.decode([tokens.tolist()], as_stored=True)
                texts.append(text.replace(UNKNOWN_WORD, unknown))
        return list(map(task.tokenizer.decode, texts)) if task.tokenizer else texts

    @cached_property
    def _bleu(self) -> Any:
        """One tokeniser for all batches and ranks."""
        task, tokenizer = self._task, "none"
        if not task.cfg.eval_tokenized_bleu:
            splits = sorted(task.datasets, key=lambda name: name == task.cfg.train_subset)
            targets = task.dataset(splits[0]).tgt
            first = itertools.islice(
                (targets[i] for i in range(len(targets))), _REFERENCES_TO_JUDGE
            )
            tokenizer = bleu_tokenizer(self._texts(first, "unknown"))
        return sacrebleu.BLEU(tokenize=tokenizer, force=True)
