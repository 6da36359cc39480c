"""`mmvnmt evaluate`."""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli import report
from fairseq_mmvnmt.cli.arguments import add_seed, named_files, positive
from fairseq_mmvnmt.cli.images import add_images, image_source
from fairseq_mmvnmt.cli.output import add_output, check_second_output, deliver
from fairseq_mmvnmt.cli.text_options import add_tokenize_and_case, add_trust_order
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "evaluate",
        help="score translations, compare systems, and write a report",
        description="BLEU, chrF and TER of each system, and whether it differs from the first. "
        "Raw text is also scored in Multi30k's lower-cased, tokenised form. A file "
        "holds one translation a line, fairseq-generate's output, or an n-best list.",
    )
    parser.set_defaults(run=lambda args: deliver(_evaluate(args), args))
    parser.add_argument("files", nargs="*", type=Path, metavar="HYP", help="a system with one run")
    parser.add_argument(
        "-r",
        "--reference",
        required=True,
        action="append",
        type=Path,
        metavar="REF",
        help="repeat it for several references",
    )
    parser.add_argument(
        "--system",
        action="append",
        nargs="+",
        default=[],
        metavar=("NAME", "RUN"),
        help="a system and its runs, such as one for each seed",
    )
    parser.add_argument(
        "--compare",
        action="append",
        nargs=2,
        metavar=("SYSTEM", "BASELINE"),
        help="test these pairs (default: each system against the first)",
    )
    parser.add_argument(
        "--per-sentence",
        type=positive,
        metavar="N",
        help="files without sentence numbers have N lines for each, best first",
    )
    add_trust_order(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_seed(parser)
    add_output(parser)

    scoring = parser.add_argument_group("metrics")
    add_tokenize_and_case(scoring)
    scoring.add_argument("--meteor", type=Path, metavar="JAR", help="add METEOR: meteor-1.5.jar")
    scoring.add_argument(
        "-l", "--language", metavar="LANG", help="the references' (default: the de of test.de)"
    )
    scoring.add_argument(
        "--words", type=Path, metavar="FILE", help="add how many of these the output leaves out"
    )

    add_images(parser).add_argument(
        "--only-with-image",
        action="store_true",
        help="score only the sentences whose image is in --image-features, or else in --root",
    )
    report.add_arguments(parser)


def _evaluate(args: argparse.Namespace) -> Iterator[str]:
    from fairseq_mmvnmt.evaluation.comparison import compare, describe
    from fairseq_mmvnmt.evaluation.systems import Scoring, measure_systems

    files = named_files("--system", [[str(path)] * 2 for path in args.files] + args.system)
    pairs = _pairs(list(files), args)
    _check_options(args)
    scoring = Scoring(
        args.tokenize,
        args.case,
        args.meteor,
        args.language,
        bool(args.report),
        args.words,
        args.per_sentence,
        check_order=not args.trust_order,
    )
    with ExitStack() as stack:
        page = args.report and stack.enter_context(new_file(args.report, args.overwrite))
        systems = stack.enter_context(measure_systems(args.reference, files, scoring))
        names = image_source(args).names(systems.sentences, args.reference[0])
        sentences = (
            _with_image(systems.sentences, args)
            if args.only_with_image
            else range(systems.sentences)
        )
        result = compare(systems, pairs, sentences, names, args.seed)
        if page:
            report.write(page, systems, result, sentences, names, args)
    if args.json:
        yield json.dumps(asdict(result), indent=2, ensure_ascii=False)
    else:
        yield from describe(result)


def _pairs(systems: list[str], args: argparse.Namespace) -> list[tuple[str, str]]:
    if not systems:
        raise InputError("There is nothing to score. Name a file of translations.")
    for name in (name for pair in args.compare or () for name in pair):
        if name not in systems:
            raise InputError(f"--compare names {name!r}, but the systems are {systems}.")
    return [(a, b) for a, b in args.compare or ((name, systems[0]) for name in systems[1:])]


def _check_options(args: argparse.Namespace) -> None:
    check_second_output("--report", args.report, args)
    needs = {"log": ["report"], "path": ["report", "source"]}
    if (args.root or args.image_features) and not (
        args.images or args.image or args.only_with_image or args.path
    ):
        raise InputError("--root and --image-features need --images.")
    for option, others in needs.items():
        if getattr(args, option) and (absent := [o for o in others if not getattr(args, o)]):
            raise InputError(f"--{option.replace('_', '-')} needs --{' and --'.join(absent)}.")


def _with_image(count: int, args: argparse.Namespace) -> list[int]:
    source, text = image_source(args), args.reference[0]
    names = source.names(count, text)
    if source.features:
        present = source.of_input(count, text, ()).present.tolist()
    elif names is None:
        raise InputError("--only-with-image needs --images.")
    else:
        present = report.photographs(names, args) if args.root else names
    if not (sentences := [i for i, found in enumerate(present) if found]):
        raise InputError(f"No sentence in {args.images or source.features} has an image.")
    return sentences
