"""The fairseq-train options of each system, and the objects that fairseq builds from them."""

from pathlib import Path
from typing import Any

from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_mmvnmt.modules.allocator import keep_freed_memory
from fairseq_mmvnmt.registration import register

_COMMON = (
    "--share-all-embeddings --adam-betas (0.9,0.98) --clip-norm 1 --label-smoothing 0.1 "
    "--max-tokens 2048 --distributed-world-size 1"
)
OURS = f"--task multimodal_translation --criterion elbo --optimizer fused_adam {_COMMON}"
LSTM = (
    "--task translation --arch lstm --encoder-bidirectional --encoder-embed-dim 256 "
    "--decoder-embed-dim 256 --decoder-out-embed-dim 256 --dropout 0.3 --optimizer adam --lr 3e-3 "
    "--lr-scheduler inverse_sqrt --warmup-updates 400 --criterion label_smoothed_cross_entropy "
    f"{_COMMON}"
)


def ours(arch: str, embed: int, autocast: str = "off") -> str:
    sizes = f"--encoder-embed-dim {embed} --decoder-embed-dim {embed}"
    return f"{OURS} --arch {arch} {sizes} --autocast {autocast} --lr 1e-3"


def transformers(size: str) -> tuple[str, str]:
    """Ours and fairseq's, with the same sizes and dropout."""
    layers, width, inner, heads = {"tiny": (4, 128, 256, 4), "base": (6, 512, 2048, 8)}[size]
    shared = "--dropout 0.3 --lr 1e-3" + "".join(
        f" --{side}-layers {layers} --{side}-embed-dim {width} --{side}-ffn-embed-dim {inner}"
        f" --{side}-attention-heads {heads}"
        for side in ("encoder", "decoder")
    )
    stock = "--task translation --optimizer adam --criterion label_smoothed_cross_entropy"
    return (
        f"{OURS} --arch mmt_transformer {shared}",
        f"{stock} --arch transformer {_COMMON} {shared}",
    )


def set_up(data: Path, arguments: str, device: str = "cpu") -> tuple[Any, Any]:
    """The configuration and the task."""
    register()
    if (
        "multimodal_translation" in arguments
    ):  # as under its --user-dir; the peers run as they would alone
        keep_freed_memory()
    line = [str(data), *arguments.split(), "--save-dir", str(data / "never-written")]
    line += ["--cpu"] * (device == "cpu")
    cfg = convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), line)
    )
    return cfg, tasks.setup_task(cfg.task)
