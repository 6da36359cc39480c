"""The `--report` half of `mmvnmt evaluate`."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mmvnmt.cli.arguments import named_files, positive
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.lines import read_aligned

if TYPE_CHECKING:
    from fairseq_mmvnmt.evaluation.comparison import Comparison
    from fairseq_mmvnmt.evaluation.systems import Systems
    from fairseq_mmvnmt.inference.translator import Attention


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
    group.add_argument("--path", type=Path, metavar="PT", help="the last system's, for attention")
    group.add_argument("--data", type=Path, help="the folder that it was trained on")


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
        args.path and functools.partial(_attend, args, sources, names),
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


def _attend(
    args: argparse.Namespace,
    sources: list[str],
    names: list[str] | None,
    shown: list[int],
    translations: list[str],
) -> list["Attention"]:
    from fairseq_mmvnmt.data.folder import IMAGES
    from fairseq_mmvnmt.images.store import ImageStore
    from fairseq_mmvnmt.images.tables import NO_IMAGE, find_rows
    from fairseq_mmvnmt.inference.translator import Translator
    from fairseq_mmvnmt.text.form.bleu_tokenizer import bleu_tokenizer

    store, images = args.image_features or args.data / IMAGES, None
    if names and store.exists():
        rows = find_rows(names, ImageStore(store).rows, args.images)
        images = [None if rows[i] == NO_IMAGE else names[i] for i in shown]
    translator = Translator.load(
        args.path,
        args.data,
        device="cpu",
        tokenized=bleu_tokenizer(sources) == "none",
        image_features=store if images else None,
    )
    if images is None and translator.engine.models[0].translates_with_images:
        raise InputError(
            f"{args.path} takes images. Pass --images LIST, with their features in {store}."
        )
    return translator.attention([sources[i] for i in shown], translations, images)
