"""`mmvnmt ambiguate`."""

import argparse
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_output_file, add_seed, positive
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import new_file
from fairseq_mmvnmt.text.lines import read_aligned, write_lines
from fairseq_mmvnmt.text.nbest.not_text import read_sentences

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "ambiguate",
        help="make training pairs that only the image can decide",
        description="Rewrite training pairs so that the source says less than the target. "
        "Writes PREFIX.SOURCE, PREFIX.TARGET and PREFIX.images, for `mmvnmt prepare` to add.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("table", type=Path, metavar="TABLE.toml", help="the distinction to teach")
    parser.add_argument(
        "--train", required=True, metavar="PREFIX", help="PREFIX.LANG, in the table's languages"
    )
    parser.add_argument(
        "--images",
        required=True,
        type=Path,
        metavar="LIST",
        help="each sentence's image name, one a line; an empty line for none",
    )
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument(
        "--image-features", type=Path, metavar="STORE", help="use the images in this images.h5"
    )
    where.add_argument("--root", type=Path, metavar="PHOTOS", help="or those in this folder")
    parser.add_argument(
        "--pairs", type=positive, metavar="N", help="how many to make (default: as many as given)"
    )
    add_seed(parser)
    add_output_file(parser, "PREFIX")


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.ambiguity.pairs import ambiguate
    from fairseq_mmvnmt.ambiguity.table import read_table
    from fairseq_mmvnmt.data.prepare_text import TextInputs, find_files

    table = read_table(args.table)
    text = TextInputs(*table.languages, {"train": args.train})
    inputs = [*find_files(text, "train").values(), args.images]
    outputs = [Path(f"{args.output}.{ending}") for ending in (*table.languages, "images")]
    if {path.resolve() for path in inputs} & {path.resolve() for path in outputs}:
        raise InputError(f"-o {args.output} would replace the input. Choose another prefix.")
    with ExitStack() as stack:
        partials = [stack.enter_context(new_file(path, args.overwrite)) for path in outputs]
        sources = list(read_sentences(inputs[0]))
        targets, images = (
            read_aligned(inputs[1], len(sources), read_sentences),
            _images(args, len(sources)),
        )
        pairs = ambiguate(table, sources, targets, images, args.pairs, args.seed)
        for partial, lines in zip(partials, zip(*pairs, strict=True), strict=True):
            write_lines(partial, lines)
    logger.info(f"wrote {len(pairs):,} pairs to {', '.join(map(str, outputs))}")


def _images(args: argparse.Namespace, sentences: int) -> list[str]:
    """The list, with an empty name for each image that is not at hand."""
    from fairseq_mmvnmt.images.store import ImageStore
    from fairseq_mmvnmt.images.tables import NO_IMAGE, find_rows, read_image_list, without_id

    names = read_image_list(args.images, args.train, sentences)
    if args.root:
        found = [(args.root / without_id(name)).is_file() for name in names]
        if not any(found):
            raise InputError(f"None of the images in {args.images} is in {args.root}.")
    else:
        found = list(
            find_rows(names, ImageStore(args.image_features).rows, args.images) != NO_IMAGE
        )
    return [name if here else "" for name, here in zip(names, found, strict=True)]
