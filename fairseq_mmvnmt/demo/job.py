"""Runs the real commands on the synthetic corpus, and reports what the image changed."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from fairseq_mmvnmt.demo.corpus import Example, write_corpus
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from fairseq_mmvnmt.training.fairseq_process import PLUGIN, fairseq_environment, fairseq_program

logger = logging.getLogger(__name__)

SIZES = {"train": 2000, "valid": 100, "test": 200}
_TASK = "data --task multimodal_translation"
_TRAIN = (
    f"fairseq-train {_TASK} --criterion elbo --optimizer fused_adam --lr 2e-3 --clip-norm 1 "
    "--batch-size 32 --no-epoch-checkpoints --validate-interval 99 --save-interval 99"
)
_GENERATE = (
    f"fairseq-generate {_TASK} --path forward/checkpoint_last.pt --beam 12 "
    "--post-process sentencepiece"
)


def run_demo(folder: Path) -> str:
    """Work in the empty `folder`, and return the report."""
    (folder / "corpus").mkdir()
    test = write_corpus(folder / "corpus", SIZES)["test"]
    steps = {
        "prepare": "mmvnmt prepare -s en -t de --train corpus/train --valid corpus/valid "
        "--test corpus/test --split swapped=corpus/swapped --features corpus --tokenized -o data",
        "forward": f"{_TRAIN} --arch mmvnmt --max-update 400 --save-dir forward",
        "right": f"{_GENERATE} --nbest 12",
        "wrong": f"{_GENERATE} --gen-subset swapped",
        "none": f"{_GENERATE} --image-mode none",
        "backward": f"{_TRAIN} -s de -t en --arch cgru --max-update 100 --save-dir backward",
        "map": "mmvnmt rescore map --data data --forward forward/checkpoint_last.pt "
        "--backward backward/checkpoint_last.pt -o mapping.npz",
        "rescored": "mmvnmt rescore apply --nbest right.out --source corpus/test.en "
        "--mapping mapping.npz --no-cache",
    }
    for name, command in steps.items():
        _run(command, folder / f"{name}.out")
    best = {
        name: [found.entries[0].text for found in read_nbest(folder / f"{name}.out")]
        for name in ("right", "wrong", "none")
    }
    return _report(test, best | {"rescored": list(read_lines(folder / "rescored.out"))})


def _run(command: str, output: Path) -> None:
    program, *arguments = command.split()
    if program != "mmvnmt":
        arguments += ["--user-dir", str(PLUGIN)]
    if program == "fairseq-train":  # the corpus is too small to share among GPUs
        arguments += ["--distributed-world-size", "1"]
    logger.info(f"$ {program} {' '.join(arguments)}")
    start = (
        [sys.executable, "-m", "fairseq_mmvnmt"]
        if program == "mmvnmt"
        else fairseq_program(program.removeprefix("fairseq-"))
    )
    with output.open("wb") as stdout:
        done = subprocess.run(
            [*start, *arguments],
            cwd=output.parent,
            env=fairseq_environment(),
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            check=False,
        )
    if done.returncode:
        raise InputError(f"{program} failed:\n{done.stderr[-2000:]}")


def accuracy(examples: Sequence[Example], translations: Sequence[str]) -> float:
    """The share of translations that have the noun in the image, and not the other one."""
    right = [
        [sense in text.split() for sense in example.senses] == [True, False]
        for example, text in zip(examples, translations, strict=True)
    ]
    return sum(right) / len(right)


def _report(test: Sequence[Example], outputs: dict[str, list[str]]) -> str:
    lines = [
        "",
        "This corpus is synthetic: generated sentences, with random vectors for images.",
        "Each source has one word with two meanings, and only the image says which is meant.",
    ]
    one_for_each_word = {frozenset(example.senses): i for i, example in enumerate(test)}
    for i in one_for_each_word.values():
        lines += [
            "",
            f"  source        {test[i].source}",
            f"  reference     {test[i].target}",
            f"  right image   {outputs['right'][i]}",
            f"  wrong image   {outputs['wrong'][i]}",
        ]
    lines += ["", f"Ambiguous words translated correctly in {len(test)} unseen sentences:"]
    for name, label in (
        ("right", "with the right image"),
        ("none", "with no image (chance is 50%)"),
        ("wrong", "with an image of the other meaning"),
        ("rescored", "12-best rescored by sentence vectors, which see no image"),
    ):
        lines.append(f"  {accuracy(test, outputs[name]):6.1%}  {label}")
    return "\n".join(lines)
