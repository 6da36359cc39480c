"""Every value of every candidate that can have a weight. `docs/rescoring.md` lists them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_mmvnmt.rescoring.feature import Chunk, Columns, Context, Feature
from fairseq_mmvnmt.rescoring.list_columns import UserColumn, list_columns
from fairseq_mmvnmt.text.nbest.merging import Sentence, in_chunks

Scored = Iterator[tuple[Sentence, Columns]]


@dataclass(frozen=True)
class Candidates:
    """One input's lists, with all that goes with them. They can be gone through once."""

    sentences: Iterator[Sentence]
    list_names: Sequence[str]
    context: Context
    user_columns: Mapping[str, Path] = field(default_factory=dict)  # follow `rescore merge`

    def scored(self, features: Sequence[Feature], from_lists: bool = True) -> Scored:
        """Streams each sentence with its columns."""
        own = {name: UserColumn(path) for name, path in self.user_columns.items()}
        for sentences in in_chunks(self.sentences):
            chunk, start = Chunk.of(sentences, self.context), 0
            of_chunk: Columns = {}
            for feature in features:
                of_chunk |= feature.columns(chunk)
            for sentence in sentences:
                here = slice(start, start := start + len(sentence.texts))
                columns = {name: values[here] for name, values in of_chunk.items()}
                if from_lists:
                    columns |= list_columns(sentence, self.list_names, columns.get("forward.mean"))
                for name, column in own.items():
                    columns[f"user.{name}"] = column.take(len(sentence.texts))
                yield sentence, columns
        for column in own.values():
            column.finish()
