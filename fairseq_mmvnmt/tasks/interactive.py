"""Plain lines, and an image for each, for `fairseq-interactive`."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import LanguagePairDataset

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.images.tables import read_image_list
from fairseq_mmvnmt.portable.batches import ImageBatch
from fairseq_mmvnmt.tasks.config import MultimodalTranslationConfig
from fairseq_mmvnmt.tasks.dataset import MultimodalDataset
from fairseq_mmvnmt.text.lines import read_lines


class LineImages:
    """The command keeps only the tokens of a batch, so its images wait here, in the same order."""

    def __init__(
        self, cfg: MultimodalTranslationConfig, source: ImageSource, needs: Sequence[ImageNeeds]
    ) -> None:
        self._listed, text = Path(str(cfg.image_list)), Path(cfg.interactive_input)
        # A stream's length shows only at its end.
        count = sum(1 for _ in read_lines(text if text.is_file() else self._listed))
        names = read_image_list(self._listed, str(text), count)
        self._images = source.of_names(names, self._listed, needs).served_to(needs, cfg.seed)
        self._unused = range(count)
        self._waiting: deque[ImageBatch] = deque()

    def attach(self, pairs: LanguagePairDataset) -> MultimodalDataset:
        """`pairs` are the next lines of the input."""
        if len(pairs) > len(self._unused):
            raise InputError(
                f"The input has more lines than the {self._unused.stop:,} of {self._listed}. An "
                "image list has one line for each sentence, empty where there is no image."
            )
        dataset = _Queued(pairs, self._waiting)
        dataset.images = self._images and self._images.select(self._unused[: len(pairs)])
        self._unused = self._unused[len(pairs) :]
        return dataset

    def put_back(self, inputs: dict[str, Any]) -> None:
        device = inputs["src_tokens"].device
        inputs["images"] = utils.apply_to_sample(lambda x: x.to(device), self._waiting.popleft())


class _Queued(MultimodalDataset):
    def __init__(self, pairs: LanguagePairDataset, waiting: deque[ImageBatch]) -> None:
        super().__init__(pairs, "the input")
        self._waiting = waiting

    def collater(self, samples: Any) -> dict[str, Any]:
        batch = super().collater(samples)
        self._waiting.append(batch["net_input"]["images"])
        return batch
