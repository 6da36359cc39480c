"""Loading a transformers network safely, and running it over many texts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from tqdm import tqdm

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.foreign_layers import fast_inference
from fairseq_mmvnmt.modules.kernels import default_device
from fairseq_mmvnmt.rescoring.pretrained.location import Pretrained

Result = TypeVar("Result")

BATCH_TOKENS = 1024  # more gains nothing on a CPU, and each has a row of the vocabulary's size


def network_options(attention: str = "eager") -> dict[str, Any]:
    """A configuration may name an attention kernel on the hub, which is code. This overrules it."""
    return {"attn_implementation": attention, "dtype": torch.float32}


def load_network(
    model: Pretrained, auto_class: str, kind: str, attention: str = "eager"
) -> tuple[Any, Any]:
    """The network, on the device, and its tokenizer."""
    with model.loading(kind) as (name, options):
        import transformers

        network, found = getattr(transformers, auto_class).from_pretrained(
            name, **options, **network_options(attention), output_loading_info=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if missing := sorted(found["missing_keys"]):  # which would be left random
        raise InputError(f"{name} is not {kind}: it lacks the weight {missing[0]}.")
    return network.to(default_device()).eval(), tokenizer


@fast_inference()
def map_by_length(
    work: Callable[[list[int]], Iterable[Result]],
    lengths: Sequence[int],
    model: Pretrained,
) -> list[Result]:
    """`work` gets the places of texts of about one length. Its results come back in order."""
    batches: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        longest = lengths[batches[-1][0]] if batches else 0
        if not batches or (len(batches[-1]) + 1) * longest > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(place)
    results: dict[int, Result] = {}
    with tqdm(desc=str(model.location), total=len(lengths), unit="text", delay=3) as bar:
        for batch in batches:
            results.update(zip(batch, work(batch), strict=True))
            bar.update(len(batch))
    return [results[place] for place in range(len(lengths))]
