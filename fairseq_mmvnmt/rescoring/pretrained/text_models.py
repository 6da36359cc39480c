"""Hugging Face's translation models and language models."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_mmvnmt.errors import InputError, SentenceError, as_lines_of
from fairseq_mmvnmt.rescoring.feature import Chunk
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained
from fairseq_mmvnmt.rescoring.pretrained.networks import load_network, map_by_length
from fairseq_mmvnmt.rescoring.pretrained.plain_text import as_written
from fairseq_mmvnmt.text.nbest.entries import Entry
from fairseq_mmvnmt.text.subwords import MAX_TOKENS

Rows = Sequence[Sequence[int]]
_UNSCORED = -100  # transformers' label for padding


class _TextModel:
    def __init__(self, model: Pretrained, auto_class: str, kind: str) -> None:
        self._model = model
        self._network, self._tokenizer = load_network(model, auto_class, kind)
        positions = getattr(self._network.config, "max_position_embeddings", MAX_TOKENS)
        self._most_tokens = min(MAX_TOKENS, positions)

    def _check_lengths(self, lengths: Sequence[int], lines: Sequence[int], name: object) -> None:
        with as_lines_of(name, lines):
            for place, length in enumerate(lengths):
                if length > self._most_tokens:
                    raise SentenceError(
                        place,
                        f"or a candidate has {length:,} tokens, and the model's limit is "
                        f"{self._most_tokens:,}.",
                    )


class TranslationModel(_TextModel):
    def __init__(self, model: Pretrained, languages: Sequence[str]) -> None:
        """`languages` are those that it reads and writes, if it has to be told."""
        super().__init__(model, "AutoModelForSeq2SeqLM", "a translation model")
        self._search_options: dict[str, Any] = {}
        self._prompt = ""
        tasks = getattr(self._network.config, "task_specific_params", None) or {}
        prompts = {
            tuple(task.removeprefix("translation_").split("_to_")): options["prefix"]
            for task, options in tasks.items()
            if task.startswith("translation_") and "prefix" in options
        }
        if (prompts or hasattr(self._tokenizer, "src_lang")) and not languages:
            raise InputError(
                f"{model.location} translates several languages. Pass --languages SOURCE TARGET, "
                "with the codes that it has for those of the lists."
            )
        if prompts:  # T5
            if (prompt := prompts.get(tuple(languages))) is None:
                known = ", ".join(map("-".join, prompts))
                raise InputError(f"{model.location} translates {known}, not {'-'.join(languages)}.")
            self._prompt = prompt
        elif hasattr(self._tokenizer, "src_lang"):  # M2M-100, mBART and NLLB
            self._set_languages(*languages)

    def _inputs(self, texts: Sequence[str]) -> Rows:
        prompted = [self._prompt + as_written(text) for text in texts]
        return self._tokenizer(prompted, verbose=False).input_ids if texts else []

    def log_probs(self, chunk: Chunk, of_source: bool) -> list[tuple[float, int]]:
        sides = chunk.sources, chunk.candidates
        given, scored = sides[::-1] if of_source else sides
        inputs = self._inputs(given)
        labels = self._tokenizer(text_target=[*map(as_written, scored)], verbose=False).input_ids
        lengths = [max(map(len, pair)) for pair in zip(inputs, labels, strict=True)]
        self._check_lengths(lengths, chunk.numbers, chunk.context.source_name)

        def score(batch: list[int]) -> list[float]:
            source, real = _padded([inputs[i] for i in batch], self._network.device)
            target, counted = _padded([labels[i] for i in batch], self._network.device)
            target = target.masked_fill(~counted, _UNSCORED)
            output = self._network(source, attention_mask=real, labels=target, use_cache=False)
            return _totals(output.logits, target)

        totals = map_by_length(score, lengths, self._model)
        return list(zip(totals, map(len, labels), strict=True))

    def search(self, sources: Sequence[str], size: int, name: object) -> list[list[Entry]]:
        """Each one's beam, best first by its mean log-probability. `name` is for messages."""
        numbers = {text: n for n, text in reversed([*enumerate(sources)]) if text.strip()}
        inputs = self._inputs([*numbers])
        self._check_lengths(list(map(len, inputs)), [*numbers.values()], name)

        def search(batch: list[int]) -> list[list[Entry]]:
            source, real = _padded([inputs[i] for i in batch], self._network.device)
            found = self._network.generate(
                source,
                attention_mask=real,
                max_length=min(3 * source.size(1) + 10, self._most_tokens),
                num_beams=size,
                num_return_sequences=size,
                length_penalty=1.0,
                early_stopping=True,
                do_sample=False,
                output_scores=True,
                return_dict_in_generate=True,
                **self._search_options,
            )
            texts = self._tokenizer.batch_decode(found.sequences, skip_special_tokens=True)
            texts = [" ".join(text.split()) for text in texts]
            entries = list(map(Entry, texts, found.sequences_scores.tolist()))
            return [entries[start : start + size] for start in range(0, len(entries), size)]

        lists = map_by_length(search, [size * len(row) for row in inputs], self._model)
        by_text = dict(zip(numbers, lists, strict=True))
        return [by_text.get(text, [Entry("", 0)]) for text in sources]

    def _set_languages(self, source: str, target: str) -> None:
        known, tokens = self._tokenizer.get_vocab(), {}
        for code in (source, target):
            tokens[code] = next(filter(known.__contains__, (f"__{code}__", code)), "")
            if tokens[code] not in self._tokenizer.all_special_tokens:
                raise InputError(f"{self._model.location} has no language with the code {code!r}.")
        self._tokenizer.src_lang, self._tokenizer.tgt_lang = source, target
        self._search_options["forced_bos_token_id"] = known[tokens[target]]


class CausalModel(_TextModel):
    def __init__(self, model: Pretrained) -> None:
        super().__init__(model, "AutoModelForCausalLM", "a language model")
        self._start, self._end = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        if self._end is None:
            raise InputError(f"{model.location} is not a language model: no token ends its text.")

    def log_probs(self, chunk: Chunk, of_source: bool) -> list[tuple[float, int]]:
        texts = list(map(as_written, chunk.candidates))
        start = self._end if self._start is None else self._start
        words = self._tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        lengths = [len(row) + 1 for row in words]
        self._check_lengths(lengths, chunk.numbers, chunk.context.source_name)

        def score(batch: list[int]) -> list[float]:
            rows = [[start, *words[i], self._end] for i in batch]
            tokens, real = _padded(rows, self._network.device)
            logits = self._network(tokens[:, :-1], use_cache=False).logits
            return _totals(logits, tokens.masked_fill(~real, _UNSCORED)[:, 1:])

        return list(zip(map_by_length(score, lengths, self._model), lengths, strict=True))


def _padded(rows: Rows, device: torch.device) -> tuple[Tensor, Tensor]:
    """The tokens, padded on the right, and which of them are real."""
    tokens = pad_sequence([torch.tensor(row) for row in rows], True, -1).to(device)
    return tokens.clamp(min=0), tokens >= 0


def _totals(logits: Tensor, target: Tensor) -> list[float]:
    losses = F.cross_entropy(logits.flatten(0, 1), target.flatten(), reduction="none")
    return (-losses.view_as(target).sum(1)).tolist()
