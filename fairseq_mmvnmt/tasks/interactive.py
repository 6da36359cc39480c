"""An image for each line that `fairseq-interactive` reads."""

from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq.data import LanguagePairDataset

from fairseq_mmvnmt.data.dataset import MultimodalDataset
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.sentences import SentenceImages
from fairseq_mmvnmt.images.store import ImageStore
from fairseq_mmvnmt.images.tables import find_rows, read_image_list
from fairseq_mmvnmt.models.translation_model import TranslationModel
from fairseq_mmvnmt.modules.image import ImageBatch
from fairseq_mmvnmt.text.lines import read_lines


class LineImages:
    """The command keeps only the tokens of a batch, so its images wait here, in the same order."""

    def __init__(
        self, listed: Path, store: Path, models: list[TranslationModel], seed: int, source: Path
    ) -> None:
        table = ImageStore(store)
        if source.is_file():  # a stream's length shows only at its end
            names = read_image_list(listed, str(source), sum(1 for _ in read_lines(source)))
        else:
            names = [line.strip() for line in read_lines(listed)]
        rows = find_rows(names, table.rows, listed)
        for model in models:
            model.check_features(table)
            model.check_missing_images(rows)
        self._listed, self._seed = listed, seed
        self._images = SentenceImages([table], rows)
        self._modes = {model.image_mode for model in models}
        if "shuffled" in self._modes:
            raise InputError("--image-mode shuffled needs a whole split; use fairseq-generate.")
        self._lines = 0
        self.waiting: deque[ImageBatch] = deque()

    def attach(self, pairs: LanguagePairDataset) -> MultimodalDataset:
        """`pairs` are the next lines of the input."""
        first, rows = self._lines, self._images.rows
        self._lines += len(pairs)
        if self._lines > len(rows):
            raise InputError(
                f"The input has more lines than the {len(rows):,} of {self._listed}. An image "
                "list has one line for each sentence, empty where there is no image."
            )
        images = replace(self._images, rows=rows[first : self._lines])
        return _Queued(self.waiting, pairs, images, self._modes, self._seed)


class _Queued(MultimodalDataset):
    def __init__(self, waiting: deque[ImageBatch], *args: Any) -> None:
        super().__init__(*args)
        self._waiting = waiting

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = super().collater(samples)
        self._waiting.append(batch["net_input"]["images"])
        return batch
