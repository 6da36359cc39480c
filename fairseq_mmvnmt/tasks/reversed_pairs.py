"""`--both-directions`: a batch with its sources and targets exchanged."""

from typing import Any

import torch

from fairseq_mmvnmt.portable.batches import moved_right
from fairseq_mmvnmt.text.vocabulary import PAD


def reversed_pairs(sample: dict[str, Any]) -> dict[str, Any]:
    """The model tells the direction from the language that it reads. Images stay in their rows."""
    inputs, source = sample["net_input"], sample["target"]
    old = inputs["src_tokens"]
    target = old.gather(1, old.eq(PAD).to(torch.uint8).argsort(dim=1, stable=True))
    exchanged = {
        "src_tokens": source,
        "src_lengths": source.ne(PAD).sum(1),
        "prev_output_tokens": moved_right(target),
    }
    return sample | {
        "net_input": inputs | exchanged,
        "target": target,
        "ntokens": sample["source_tokens"],
    }
