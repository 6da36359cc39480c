"""The `--report` half of `mmvnmt evaluate`."""

import argparse
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mmvnmt.cli.arguments import named_files, positive
from fairseq_mmvnmt.cli.models import add_path, load_translator
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_aligned

if TYPE_CHECKING:
    from fairseq_mmvnmt.evaluation.comparison import Comparison
    from fairseq_mmvnmt.evaluation.report.attention import ModelView
    from fairseq_mmvnmt.evaluation.systems import Systems
    from fairseq_mmvnmt.inference.image_effect import WordEffect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("report")
    group.add_argument("--report", type=Path, metavar="OUT.html", help="write the analyses here")
    group.add_argument("--source", type=Path, metavar="FILE", help="the source sentences")
    group.add_argument(
        "--log",
        action="append",
        nargs="+",
        default=[],
        metavar=("NAME", "LOG"),
        help="a system and what fairseq-train printed in each run",
    )
    group.add_argument("--top", type=positive, default=10, help="sentences to show (default: 10)")
    add_path(
        parser, required=False
    ).description = "the last system's, for attention and the image's effect"


def write(
    path: Path,
    systems: "Systems",
    result: "Comparison",
    sentences: Sequence[int],
    names: list[str] | None,
    args: argparse.Namespace,
) -> None:
    from fairseq_mmvnmt.evaluation.report.page import Extras, render

    sources = args.source and read_aligned(args.source, systems.sentences)
    extras = Extras(
        sources,
        photographs(names, args) if names and args.root else None,
        named_files("--log", args.log),
        args.path and functools.partial(_view, args, sources),
        args.top,
    )
    path.write_text(render(systems, result, sentences, extras), "utf-8", errors="replace")


def photographs(names: list[str], args: argparse.Namespace) -> list[Path | None]:
    """Those that exist inside --root. A page is passed on, so a list cannot add other files."""
    from fairseq_mmvnmt.images.tables import without_id

    paths = [Path(without_id(name)) for name in names]
    inside = [None if p.is_absolute() or ".." in p.parts else args.root / p for p in paths]
    found = [path if path and path.is_file() else None for path in inside]
    if not any(found):
        raise InputError(f"None of the photographs in {args.images} is in {args.root}.")
    return found


def _view(
    args: argparse.Namespace, sources: list[str], shown: list[int], translations: list[str]
) -> list["ModelView"]:
    from fairseq_mmvnmt.evaluation.report.attention import ModelView
    from fairseq_mmvnmt.images.store import STORE_NAME

    translator, images = load_translator(args), None
    if needs := translator.engine.image_needs(translator.conditions):
        source = translator.image_source
        if not source.names_images:
            raise InputError(f"{args.path[0]} takes images. Pass --images LIST.")
        if args.data and not source.features and (args.data / STORE_NAME).exists():
            source = replace(source, features=args.data / STORE_NAME)  # --root is for the page
        images = source.of_input(len(sources), args.source, needs).select(shown)
    pairs = [sources[i] for i in shown], translations
    effects: list[list[WordEffect]] = [[] for _ in shown]
    preprocessing = ""
    if images:
        moved = zip(translator.image_effect(*pairs, images), images.present, strict=True)
        effects = [words if present else [] for words, present in moved]
        if needs[0].kind.patches and needs[0].mode == "real" and images.tables:
            preprocessing = getattr(images.tables[0], "preprocessing", "")
    views = zip(translator.attention(*pairs, images), effects, strict=True)
    return [ModelView(attention, words, preprocessing) for attention, words in views]
