"""`mmvnmt probe`."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.word_lists import read_word_list


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "probe",
        help="find out whether a model uses the image",
        description="Compare real, shuffled, noise and no images on the sentences that have one. "
        "With --contrastive, measure how often the photograph decides an ambiguous sentence.",
    )
    parser.set_defaults(run=lambda args: deliver(_report(args), args))
    models.add_model(parser)
    text = parser.add_argument_group("sentences: a split of --data, two files, or a set")
    text.add_argument("--split", "--gen-subset", default="valid", help="default: valid")
    text.add_argument("-i", "--input", "--source", type=Path, metavar="FILE")
    text.add_argument("-r", "--reference", "--target", type=Path, metavar="FILE")
    text.add_argument(
        "--contrastive", type=Path, metavar="FOLDER", help="a set laid out as CoMMuTE or DejaVu"
    )
    parser.add_argument(
        "--words",
        type=Path,
        metavar="FILE",
        help="the target words that count as hidden by --source-mask (default: found by alignment)",
    )
    parser.add_argument("--beam", type=positive, default=12, help="default: 12")
    parser.add_argument("--top", type=positive, default=5, help="sentences to show (default: 5)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_output(parser)


def _report(args: argparse.Namespace) -> Iterator[str]:
    result, text = _contrastive(args) if args.contrastive else _image_modes(args)
    yield from [json.dumps(asdict(result), indent=2, ensure_ascii=False)] if args.json else text


def _contrastive(args: argparse.Namespace) -> tuple[Any, Iterator[str]]:
    if args.input or args.reference or args.image or args.words:
        raise InputError(
            "A contrastive set has its own sentences and a list of photographs, so it takes no "
            "--source, --reference, --image or --words."
        )
    from fairseq_mmvnmt.probing.contrastive import probe_contrastive
    from fairseq_mmvnmt.probing.contrastive_sets import read_contrastive_set
    from fairseq_mmvnmt.probing.contrastive_text import describe_contrastive

    translator = models.load_translator(args)
    languages = translator.engine.source.language, translator.engine.target.language
    given = read_contrastive_set(args.contrastive, *languages)
    result = probe_contrastive(translator, given, args.beam)
    return result, describe_contrastive(result, args.top)


def _image_modes(args: argparse.Namespace) -> tuple[Any, Iterator[str]]:
    if bool(args.input) != bool(args.reference) or not (args.input or args.data):
        raise InputError(
            "The probe needs sentences: pass --source and --reference, --data, or --contrastive."
        )
    if args.image_mode:
        raise InputError("The probe tries every image mode, so it takes no --image-mode.")
    from fairseq_mmvnmt.probing.probe import probe
    from fairseq_mmvnmt.probing.probe_text import describe
    from fairseq_mmvnmt.probing.sentences import from_files, from_split

    listed = args.words and read_word_list(args.words)
    translator = models.load_translator(args)
    if args.input:
        sentences = from_files(translator, args.input, args.reference)
    else:
        sentences = from_split(translator, args.data, args.split)
    result = probe(translator.engine, translator.conditions, sentences, args.beam, args.top, listed)
    return result, describe(result)
