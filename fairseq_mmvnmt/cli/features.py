"""`mmvnmt features`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import (
    add_device,
    add_output_file,
    by_name,
    chosen_device,
    positive,
)
from fairseq_mmvnmt.cli.output import print_lines
from fairseq_mmvnmt.files import new_file


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("features", help="make an images.h5, or describe a feature file")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    extract = actions.add_parser("extract", help="from photographs, through a timm network")
    extract.set_defaults(run=run_extract)
    extract.add_argument("photos", type=Path, help="a folder, or a file with one path a line")
    extract.add_argument(
        "--root", type=Path, help="where a list's paths start (default: the list's folder)"
    )
    extract.add_argument(
        "--model", default="resnet50", help="resnet50 (the default), vgg19, clip or any timm name"
    )
    extract.add_argument("--weights", type=Path, metavar="FILE", help="instead of a download")
    extract.add_argument("--batch-size", type=positive, help="default: 4 on a CPU, 64 on a GPU")
    extract.add_argument(
        "--skip-unreadable", action="store_true", help="name a bad or missing file, and go on"
    )
    add_device(extract)

    take = actions.add_parser("import", help="from .npy, .mat, HDF5 or .pth files")
    take.set_defaults(run=run_import)
    take.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="or a folder with a .npy an image"
    )
    repeated: dict[str, Any] = {"action": "append", "default": []}
    take.add_argument(
        "--images",
        type=Path,
        metavar="LIST",
        help="each row's image; one for each FILE",
        **repeated,
    )
    take.add_argument(
        "--split", metavar="NAME", help="the rows are this split's sentences; as many", **repeated
    )
    take.add_argument(
        "--rows", metavar="SPLIT=FILE", help="each sentence's row number, one a line", **repeated
    )
    take.add_argument("--first-row", type=int, choices=[0, 1], help="where --rows count from")
    take.add_argument("--key", help="the array to take from a file that has several")
    take.add_argument(
        "--layout", help="a letter an axis, such as dn or ndhw: n images, d features, others pooled"
    )
    take.add_argument(
        "--pool", choices=["mean", "first"], default="mean", help="first takes a class token"
    )
    take.add_argument(
        "--extractor", default="", metavar="NAME", help="what made the features, such as resnet50"
    )
    for action in (extract, take):
        action.add_argument(
            "--patches",
            action="store_true",
            help="also keep a CNN's grid or a ViT's patches, for selective attention",
        )
        action.add_argument(
            "--grid", type=positive, metavar="SIDE", help="keep them averaged to SIDE by SIDE"
        )
        add_output_file(action, "images.h5")

    info = actions.add_parser("info", help="describe an images.h5, or a file to import")
    info.set_defaults(run=lambda args: print_lines(_describe(args.file)))
    info.add_argument("file", type=Path)


def run_extract(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.images.photos import find_photos

    photos = find_photos(args.photos, args.root)

    from fairseq_mmvnmt.images.extraction import extract_store

    options = args.overwrite, args.batch_size, args.skip_unreadable, _grid(args)
    extract_store(photos, args.model, args.weights, chosen_device(args), args.output, *options)


def _grid(args: argparse.Namespace) -> int | None:
    from fairseq_mmvnmt.images.patches import FULL_GRID

    return args.grid or (FULL_GRID if args.patches else None)


def run_import(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.images.foreign.importing import ImportRequest, import_features

    request = ImportRequest(
        files=args.files,
        lists=args.images,
        splits=args.split,
        row_numbers=by_name("--rows", args.rows),
        first_row=args.first_row,
        key=args.key,
        layout=args.layout,
        first_patch=args.pool == "first",
        extractor=args.extractor,
        grid=_grid(args),
    )
    with new_file(args.output, args.overwrite) as store:
        import_features(request, store)


def _describe(path: Path) -> Iterator[str]:
    from fairseq_mmvnmt.images.foreign.readers import npy_array, stored_arrays
    from fairseq_mmvnmt.images.store import ImageStore
    from fairseq_mmvnmt.images.tables import NO_IMAGE

    if path.is_dir():
        files = sorted(path.rglob("*.npy"))
        yield f"{len(files):,} .npy files"
        arrays: Any = {file.name: npy_array(file) for file in files[:3]}
    else:
        arrays = stored_arrays(path)
    if not {"features", "names"} <= arrays.keys():
        for key, array in arrays.items():
            yield f"{key or path.name}: {array.dtype} of shape {array.shape}"
        return
    store = ImageStore(path)
    yield f"images: {store.shape[0]:,}"
    yield f"width: {store.shape[1]} ({store.dtype})"
    if patches := store.patches:
        yield f"patches: {patches.shape[1]:,} an image, {patches.shape[2]} wide ({patches.dtype})"
    yield f"extractor: {store.extractor or 'not recorded'}"
    yield f"preprocessing: {store.preprocessing or 'not recorded'}"
    yield f"first names: {', '.join(list(store.rows)[:3])}"
    for split in store.splits:
        present = store.rows_of(split) != NO_IMAGE
        yield f"{split}: {len(present):,} sentences, {present.sum():,} with an image"
