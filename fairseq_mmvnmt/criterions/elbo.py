"""The negative evidence lower bound, and the figures that show a collapsed latent."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from fairseq import utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from omegaconf import II
from torch import Tensor

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.modules.objective import ACTIVE_NATS, Losses, LossOptions
from fairseq_mmvnmt.modules.options import option
from fairseq_mmvnmt.modules.word_sample import WordLottery, chances_from

_COUNTED_PAIRS = 50_000


@dataclass
class ElboConfig(FairseqDataclass):
    label_smoothing: float = option(0.0, "label smoothing of the reconstruction term")
    latent_samples: int = option(1, "samples of z for each sentence (the paper's L)")
    kl_anneal_updates: int = option(0, "raise the KL's weight from 0 to 1 over this many updates")
    free_bits: float = option(0.0, "nats of KL that each latent dimension may use at no cost")
    prior_nll_interval: int = option(
        25, "in training, measure the prior's NLL on every Nth update and on each epoch's first"
    )
    sampled_softmax: bool = option(
        False, "in training, score the common words and only a sample of the rare ones"
    )
    r_drop: float = option(
        0.0, "run each pair twice, and draw the two predictions together by this weight"
    )
    word_dropout: float = option(0.0, "the share of words that training reads as <unk>")
    cuda_graphs: bool = option(False, "on a GPU, launch all of an update's operations at once")
    sentence_avg: bool = II("optimization.sentence_avg")


@register_criterion("elbo", dataclass=ElboConfig)
class ElboCriterion(FairseqCriterion):
    def __init__(self, cfg: ElboConfig, task: Any) -> None:
        super().__init__(task)
        self.cfg = cfg
        self._latest_prior_nll = torch.zeros(())  # a token, in training
        self._measured_in: int | None = None  # that figure's epoch
        for flag, value, least, below in (
            ("--label-smoothing", cfg.label_smoothing, 0, 1),
            ("--latent-samples", cfg.latent_samples, 1, math.inf),
            ("--kl-anneal-updates", cfg.kl_anneal_updates, 0, math.inf),
            ("--free-bits", cfg.free_bits, 0, math.inf),
            ("--r-drop", cfg.r_drop, 0, math.inf),
            ("--word-dropout", cfg.word_dropout, 0, 1),
            ("--prior-nll-interval", cfg.prior_nll_interval, 1, math.inf),
        ):
            if not least <= value < below:
                raise InputError(f"{flag} must be in [{least}, {below}), not {value}.")

    @cached_property
    def _word_chances(self) -> Tensor:
        pairs = self.task.dataset(self.task.cfg.train_subset)
        spread = range(0, len(pairs), max(1, len(pairs) // _COUNTED_PAIRS))
        tokens = torch.cat([pairs[number]["target"] for number in spread])
        return chances_from(tokens.bincount(minlength=len(self.task.target_dictionary)))

    def _in_training(self, options: LossOptions, model: Any, epoch: int) -> LossOptions:
        cfg, update = self.cfg, model.num_updates
        options = options._replace(
            lottery=WordLottery(self._word_chances, update) if cfg.sampled_softmax else None,
            r_drop=cfg.r_drop,
            word_dropout=cfg.word_dropout,
        )
        if not model.portable.latent_width:
            return options
        return options._replace(
            prior_nll=update % cfg.prior_nll_interval == 0 or self._measured_in != epoch,
            kl_weight=min(1, (update + 1) / max(1, cfg.kl_anneal_updates)),
            free_bits=cfg.free_bits,
        )

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        """In validation the loss is the prior's NLL, as the posterior has seen the answer."""
        if not hasattr(model, "portable"):  # which a distributed wrapper passes on
            raise InputError("--criterion elbo needs one of this plugin's architectures.")
        cfg, sentences, tokens = self.cfg, sample["target"].size(0), sample["ntokens"]
        epoch = getattr(self.task, "epoch", 1)
        options = LossOptions(cfg.latent_samples, cfg.label_smoothing, prior_nll=True)
        if model.training:
            options = self._in_training(options, model, epoch)
        losses: Losses = model(
            **sample["net_input"],
            target=sample["target"],
            loss_options=options,
            cuda_graphs=model.training and cfg.cuda_graphs,
        )
        if model.training and losses.prior_nll is not None:
            self._latest_prior_nll, self._measured_in = losses.prior_nll / tokens, epoch
        loss = losses.total if model.training else losses.prior_nll
        assert loss is not None

        sample_size = sentences if cfg.sentence_avg else tokens
        measured = losses.prior_nll is not None
        log = {
            "loss": loss.detach(),
            "reconstruction": losses.reconstruction,
            "kl": losses.kl.detach().sum(),
            "active": (losses.kl > ACTIVE_NATS * sentences).sum() * sentences,
            "prior_nll": losses.prior_nll if measured else torch.zeros_like(loss),
            "prior_tokens": tokens * measured,
            "latest_prior_nll": self._latest_prior_nll.to(loss.device) * tokens,
            "ntokens": tokens,
            "nsentences": sentences,
            "sample_size": sample_size,
        }
        if losses.gate is not None:
            log["gate"], log["gated_tokens"] = losses.gate
        return loss, sample_size, log

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        """Losses are in bits a token, as fairseq's are; the KL is in nats a sentence."""
        logs = list(map(_on_host, logging_outputs))

        def total(key: str) -> float:
            return float(sum(log.get(key, 0) for log in logs))

        def log_mean(name: str, value: float, count: float, digits: int = 3) -> None:
            if count:
                metrics.log_scalar(name, value / count, count, round=digits)

        bits = 1 / math.log(2)
        tokens, sentences = total("ntokens"), total("nsentences")
        log_mean("loss", total("loss") * bits, total("sample_size"))
        log_mean("prior_nll", total("prior_nll") * bits, total("prior_tokens"))
        if tokens and not total("prior_tokens"):  # shown only by a line that has no fresh figure
            metrics.log_scalar("prior_nll", total("latest_prior_nll") * bits / tokens, 0, round=3)
        log_mean("neg_elbo", (total("reconstruction") + total("kl")) * bits, tokens)
        log_mean("reconstruction", total("reconstruction") * bits, tokens)
        log_mean("kl", total("kl"), sentences)
        log_mean("active_dims", total("active"), sentences, digits=1)
        log_mean("gate", total("gate"), total("gated_tokens"), digits=4)
        if tokens:
            metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["prior_nll"].avg))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _on_host(log: dict[str, Any]) -> dict[str, Any]:
    """Waits for a GPU once, and not once for each figure."""
    there = {name: value for name, value in log.items() if torch.is_tensor(value) and value.is_cuda}
    if not there:
        return log
    return log | dict(zip(there, torch.stack(list(there.values())).tolist(), strict=True))
