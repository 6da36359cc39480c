"""`mmvnmt rescore`."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.output import add_output, deliver
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import read_lines
from fairseq_mmvnmt.text.nbest import merge_nbest


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("rescore", help="choose translations from n-best lists")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    fit = actions.add_parser("map", help="fit the map from source to target sentence vectors")
    fit.set_defaults(run=run_map)
    fit.add_argument("--data", required=True, type=Path, help="the folder with the training pairs")
    fit.add_argument("--forward", required=True, type=Path, metavar="PT", help="reads the source")
    fit.add_argument("--backward", required=True, type=Path, metavar="PT", help="reads the target")
    fit.add_argument(
        "--backward-data", type=Path, metavar="DATA", help="its folder, if that is another"
    )
    fit.add_argument("-o", "--output", required=True, type=Path, metavar="MAP.npz")
    fit.add_argument("--overwrite", action="store_true", help="replace the output file")

    apply = actions.add_parser("apply", help="print the chosen translation of each sentence")
    apply.set_defaults(run=run_apply)
    apply.add_argument(
        "--nbest",
        required=True,
        action="append",
        type=Path,
        metavar="FILE",
        help="a Moses list or fairseq-generate's output; may be repeated",
    )
    apply.add_argument("--source", type=Path, metavar="SRC", help="the text that was translated")
    apply.add_argument(
        "--mapping", type=Path, metavar="MAP.npz", help="without it, one list's own best is printed"
    )
    apply.add_argument("--top", type=positive, metavar="N", help="use each list's first N only")
    add_output(apply)


def run_map(args: argparse.Namespace) -> None:
    with new_file(args.output, args.overwrite) as partial:
        from fairseq_mmvnmt.rescoring.cosine import fit_mapping

        data = args.data, args.backward_data or args.data
        fit_mapping(args.forward, args.backward, *data).save(partial, args.output.parent)


def run_apply(args: argparse.Namespace) -> None:
    if args.mapping is None and len(args.nbest) > 1:
        raise InputError("Choosing among several lists needs --mapping and --source.")
    if args.mapping is not None and args.source is None:
        raise InputError("--mapping needs --source, the text that the lists translate.")
    deliver(_choices(args), args)


def _choices(args: argparse.Namespace) -> Iterator[str]:
    lists = merge_nbest(args.nbest, args.top)
    if args.source is None:
        yield from (candidates[0] for candidates in lists)
        return
    sentences = _with_sources(args.source, lists, args.nbest[0])
    if args.mapping is None:
        yield from (candidates[0] for _, candidates in sentences)
        return

    from fairseq_mmvnmt.rescoring.cosine import pick_by_cosine
    from fairseq_mmvnmt.rescoring.mapping import Mapping

    yield from pick_by_cosine(sentences, Mapping.load(args.mapping))


def _with_sources(
    source: Path, lists: Iterable[list[str]], name: Path
) -> Iterator[tuple[str, list[str]]]:
    sources, count = list(read_lines(source)), 0
    for count, candidates in enumerate(lists, 1):
        if count <= len(sources):
            yield sources[count - 1], candidates
    if count != len(sources):
        raise InputError(f"{source} has {len(sources):,} lines but {name} has {count:,} sentences.")
