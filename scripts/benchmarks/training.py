"""Training steps on the same real batches: ours and `lstm` in fairseq's trainer, and nmtpytorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.trainer import Trainer

from scripts.benchmarks.duel import Round, Work
from scripts.benchmarks.recipes import LSTM, set_up

Batch = dict[str, Any]


@dataclass(frozen=True)
class Batches:
    """On a CPU each round gets other batches, so that no cache of shapes is flattered.

    On a GPU a training takes many epochs in a minute, so every round has the same ones, as every
    epoch does. They have been seen twice before the timing starts.
    """

    data: Path
    split: str
    max_tokens: int
    each_round: int
    device: str

    def of(self, task: Any) -> Callable[[int], list[Batch]]:
        task.load_dataset(self.split)
        dataset = task.dataset(self.split)
        np.random.seed(0)
        order, _ = dataset.filter_indices_by_size(dataset.ordered_indices(), self.max_tokens)
        groups = dataset.batch_by_size(order, self.max_tokens, required_batch_size_multiple=1)
        shuffled = np.random.permutation(len(groups))

        def collate(number: int) -> list[Batch]:
            number *= self.device == "cpu"
            places = range(number * self.each_round, (number + 1) * self.each_round)
            chosen = [groups[i] for i in shuffled.take(places, mode="wrap")]
            return [dataset.collater([dataset[i] for i in group]) for group in chosen]

        return collate


def _rounds(
    collate: Callable[[int], list[Batch]], step: Callable[[Batch], Any], device: str
) -> Round:
    def load(number: int) -> Callable[[], Work]:
        batches = collate(number)

        def run() -> Work:
            for batch in batches:
                step(batch)
            return Work(sum(batch["ntokens"] for batch in batches), batches=len(batches))

        return run

    if device == "cuda":
        load(0)()
    return load


def in_fairseq(batches: Batches, arguments: str) -> Round:
    cfg, task = set_up(batches.data, arguments, batches.device)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    return _rounds(batches.of(task), lambda batch: trainer.train_step([batch]), batches.device)


def loading_alone(batches: Batches, arguments: str) -> Round:
    """Reading and collating sentences and images, with no worker to hide it."""
    cfg, task = set_up(batches.data, arguments)
    task.build_model(cfg.model)
    collate = batches.of(task)
    return lambda number: lambda: Work(sum(batch["ntokens"] for batch in collate(number)))


def nmtpytorch(batches: Batches, embed: int) -> Round:
    """Its encoder and decoder with LIUM's dropout, in a bare loop that spares it any trainer."""
    from torchvision.models import vgg

    vgg.cfg = vgg.cfgs  # the name that nmtpytorch 4.0 imports
    from nmtpytorch.layers import ConditionalDecoder, TextEncoder

    # Its attention makes a mask with `.byte()`, and torch now wants booleans.
    torch.Tensor.byte = torch.Tensor.bool  # type: ignore[method-assign]

    _, task = set_up(batches.data, LSTM)
    words = len(task.target_dictionary)
    encoder = TextEncoder(embed, 256, words, "gru", dropout_emb=0.3, dropout_ctx=0.5)
    decoder = ConditionalDecoder(
        embed,
        256,
        {"src": 512},
        "src",
        words,
        "gru",
        tied_emb=True,
        dec_init="mean_ctx",
        att_bottleneck="hid",
        dropout_out=0.5,
    )
    encoder.emb.weight = decoder.emb.weight
    weights = list(torch.nn.ModuleList([encoder, decoder]).to(batches.device).parameters())
    optimizer = torch.optim.Adam(weights, 4e-4)
    collate = batches.of(task)

    def convert(batch: Batch) -> Batch:
        """Time first, padded on the right with 0, and the target after a start symbol."""
        source = batch["net_input"]["src_tokens"]
        source = source.gather(1, source.eq(1).argsort(dim=1, stable=True))
        target = torch.nn.functional.pad(batch["target"], (1, 0), value=2)
        x, y = (tokens.masked_fill(tokens == 1, 0).t().contiguous() for tokens in (source, target))
        return {"x": x, "y": y, "ntokens": batch["ntokens"]}

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        x, y = (batch[side].to(batches.device) for side in "xy")
        (decoder({"src": encoder(x)}, y)["loss"] / batch["ntokens"]).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()

    return _rounds(
        lambda number: [convert(batch) for batch in collate(number)], step, batches.device
    )


def cgru_flops_a_token(data: Path, embed: int) -> float:
    """Counted from the equations, for a source as long as its target; attention's sums left out."""
    words, hidden = len(set_up(data, LSTM)[1].target_dictionary), 256
    encoder = 2 * (embed + hidden) * 3 * hidden + 2 * hidden * hidden
    grus = (embed + hidden) * 3 * hidden + hidden * hidden + 3 * hidden * 3 * hidden
    readout = (3 * hidden + embed) * embed + embed * words
    return 3 * 2 * (encoder + grus + readout)  # forwards once and backwards twice
