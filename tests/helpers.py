"""Small networks, batches and corpora, and ways to run the real commands."""

import contextlib
import io
import random
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli import generate, interactive, train, validate
from PIL import Image

from fairseq_mmvnmt.cli.main import main
from fairseq_mmvnmt.modules.backbone import Vocabularies
from fairseq_mmvnmt.modules.image import Images
from fairseq_mmvnmt.modules.transformer.backbone import Transformer
from fairseq_mmvnmt.portable.architectures import ARCHITECTURES

ROOT = Path(__file__).resolve().parents[1]
PAD, EOS, UNK = 1, 2, 3
VOCABULARY, WIDTH = 31, 6
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
needs_cuda = pytest.mark.skipif("cuda" not in DEVICES, reason="there is no GPU")
TASK = "--task multimodal_translation"
SMALL = (
    "--encoder-embed-dim 16 --decoder-embed-dim 16 "
    "--encoder-hidden-size 24 --decoder-hidden-size 24"
)
SMALL_TRANSFORMER = " ".join(
    f"--{side}-embed-dim 16 --{side}-ffn-embed-dim 24 --{side}-layers 2 --{side}-attention-heads 2"
    for side in ("encoder", "decoder")
)
TRAINING = "--optimizer fused_adam --lr 1e-2 --batch-size 16 --no-epoch-checkpoints --cpu"
ONE_RANK = "--distributed-world-size 1"  # or fairseq would start one for each GPU, even with --cpu
TRAINING += f" {ONE_RANK}"
LSTM = "--criterion label_smoothed_cross_entropy --arch lstm"
TRANSFORMER = (
    "--criterion label_smoothed_cross_entropy --arch transformer --encoder-layers 1 "
    "--decoder-layers 1 --encoder-embed-dim 16 --decoder-embed-dim 16 "
    "--encoder-ffn-embed-dim 16 --decoder-ffn-embed-dim 16"
)


def small_network(kind="mmvnmt", seed=0, dtype=torch.float64, **changes):
    """Every size differs and no weight is zero, so that a mix-up cannot cancel out."""
    sizes = {"encoder_embed_dim": 5, "decoder_embed_dim": 4, "encoder_hidden_size": 3}
    sizes |= {"decoder_hidden_size": 7, "latent_dim": 2, "latent_hidden_size": 9}
    sizes |= {"image_embed_dim": 8, "dropout": 0, "image_dropout": 0}
    if issubclass(ARCHITECTURES[kind].backbone, Transformer):
        sizes |= {"encoder_embed_dim": 12, "decoder_embed_dim": 12}
        sizes |= {"encoder_layers": 3, "encoder_ffn_embed_dim": 5, "encoder_attention_heads": 3}
        sizes |= {"decoder_layers": 2, "decoder_ffn_embed_dim": 7, "decoder_attention_heads": 2}
        if not kind.endswith("_paper"):  # so that the words matter, and their scores differ widely
            sizes |= {"readout": "lexical", "embed_gain": 5.0}
    torch.manual_seed(seed)
    architecture, vocabularies = (
        ARCHITECTURES[kind],
        Vocabularies(VOCABULARY + 2, VOCABULARY, False),
    )
    network = architecture.build(architecture.complete(sizes | changes), vocabularies, WIDTH).to(
        dtype
    )
    for name, weight in network.named_parameters():
        has_gain = "embedding" in name or "word_bias" in name
        torch.nn.init.normal_(weight, std=0.1 if has_gain else 0.4)
    return network.eval()


def sentences(lengths, left_pad=False):
    rows = [
        torch.cat([torch.randint(4, VOCABULARY, (n - 1,)), torch.tensor([EOS])]) for n in lengths
    ]
    side = "left" if left_pad else "right"
    return torch.nn.utils.rnn.pad_sequence(rows, True, PAD, padding_side=side)


def moved_right(target):
    previous = target.roll(1, 1)
    previous[:, 0] = EOS
    return previous.masked_fill(target == PAD, PAD)


def random_batch(seed, size=5, left_pad=True):
    """Source, images, previous and target, in no order of length."""
    torch.manual_seed(seed)
    source = sentences(torch.randint(1, 9, (size,)).tolist(), left_pad)
    target = sentences(torch.randint(1, 9, (size,)).tolist())
    images = Images(torch.randn(size, WIDTH), torch.arange(size) % 3 != 1)
    return source, images, moved_right(target), target


def write_corpus(folder, sizes, seed=0):
    """Word-for-word translations. Row i of SPLIT.npy starts with i + 1; every fifth is zero."""
    random = np.random.default_rng(seed)
    english = ["a", "dog", "runs", "cat", "sits", "red", "ball", "on", "grass", "man"]
    german = ["ein", "hund", "läuft", "katze", "sitzt", "rot", "ball", "auf", "gras", "mann"]
    folder.mkdir(exist_ok=True)
    for split, size in sizes.items():
        ids = [random.integers(10, size=random.integers(1, 8)) for _ in range(size)]
        for language, words in (("en", english), ("de", german)):
            lines = "".join(" ".join(words[i] for i in line) + "\n" for line in ids)
            (folder / f"{split}.{language}").write_text(lines, encoding="utf-8")
        features = random.normal(size=(size, WIDTH)).astype(np.float32) * size
        features[:, 0] = np.arange(1, size + 1)
        features[4::5] = 0
        np.save(folder / f"{split}.npy", features)
    return folder


PEOPLE = {"man": "Mann", "dog": "Hund", "boy": "Junge", "bird": "Vogel", "cook": "Koch"}
VERBS = {"sees": "sieht", "paints": "malt", "finds": "findet", "wants": "will", "has": "hat"}
THINGS = {"bread": "Brot", "water": "Wasser", "wood": "Holz", "grass": "Gras", "ice": "Eis"}
QUICK = f"{SMALL} --cpu --max-tokens 200 --lr 2e-2 --dropout 0 --autocast off"


def raw_corpus(size, seed):
    draws = random.Random(seed)
    rows = [
        [draws.choice(list(part.items())) for part in (PEOPLE, VERBS, THINGS)] for _ in range(size)
    ]
    return [
        [f"{article} {' '.join(word[side] for word in row)}." for row in rows]
        for side, article in enumerate(["A", "Ein"])
    ]


def mmvnmt(command):
    """Run `mmvnmt` in this process, and return its exit status."""
    return main(command.split())


def fairseq(program, arguments):
    """Run fairseq-PROGRAM's own entry point in this process, and return what it prints."""
    module = {
        "train": train,
        "generate": generate,
        "validate": validate,
        "interactive": interactive,
    }[program]
    if program in ("train", "validate") and "--distributed-world-size" not in arguments:
        arguments += f" {ONE_RANK}"
    vars(train.checkpoint_utils.save_checkpoint).pop("best", None)
    with (
        mock.patch.object(sys, "argv", [program, *arguments.split()]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        module.cli_main()
    return output.getvalue()


def command(line, **options):
    """Run an installed command in a process of its own."""
    program, *arguments = line.split()
    return subprocess.run(
        [Path(sys.executable).parent / program, *arguments],
        capture_output=True,
        encoding="utf-8",
        check=False,
        **{"cwd": ROOT} | options,
    )


def build(data, arguments, sizes=SMALL):
    """The task, model and criterion that fairseq-train would make."""
    line = f"{data} {TASK} --criterion elbo --save-dir {data}/unused {sizes} {arguments}"
    args = options.parse_args_and_arch(options.get_training_parser(), line.split())
    cfg = convert_namespace_to_omegaconf(args)
    torch.manual_seed(0)
    task = tasks.setup_task(cfg.task)
    return task, task.build_model(cfg.model), task.build_criterion(cfg.criterion)


def batches(task, split, combine=False, **options):
    task.load_dataset(split, combine=combine)
    iterator = task.get_batch_iterator(task.dataset(split), **{"max_sentences": 8} | options)
    return list(iterator.next_epoch_itr())


def hypotheses(output):
    """fairseq-generate's H- lines, as {sentence: [(score, text), ...]}."""
    found = {}
    for sentence, score, text in re.findall(r"^H-(\d+)\t(.*?)\t(.*)$", output, re.MULTILINE):
        found.setdefault(int(sentence), []).append((float(score), text))
    return dict(sorted(found.items()))


def assert_same_hypotheses(first, second, tolerance=1e-4):
    assert first
    assert {i: [text for _, text in nbest] for i, nbest in first.items()} == {
        i: [text for _, text in nbest] for i, nbest in second.items()
    }
    scores = [[score for nbest in side.values() for score, _ in nbest] for side in (first, second)]
    np.testing.assert_allclose(*scores, atol=tolerance, rtol=1e-5)


def write_photos(folder, names):
    """Smooth random pictures, each unlike the others."""
    for seed, name in enumerate(names):
        pixels = np.random.default_rng(seed).integers(256, size=(4, 5, 3), dtype=np.uint8)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((50, 40), Image.Resampling.BILINEAR).save(folder / name)
    return folder


def stored(path):
    """A store's vectors by name, read with h5py alone."""
    with h5py.File(path) as file:
        return dict(zip(file["names"].asstr()[:], file["features"][:], strict=True))


def write(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return Path(path)


def noisy_translations(*error_rates):
    """The same 60 sentences for each rate, with that share of their words wrong."""
    random = np.random.default_rng(0)
    words = random.integers(20, size=(60, 9))
    return [
        [" ".join(map(str, row)) for row in np.where(random.random(words.shape) < rate, 99, words)]
        for rate in error_rates
    ]
