"""`mmvnmt translate`."""

import argparse
import hashlib
import logging
import math
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.arriving_lines import arriving_lines, stdin_is_a_stream
from fairseq_mmvnmt.cli.images import input_images
from fairseq_mmvnmt.cli.kept_output import print_chunks, write_chunks
from fairseq_mmvnmt.cli.output import add_output
from fairseq_mmvnmt.errors import InputError, as_lines_of

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.sentences import ServedImages

logger = logging.getLogger(__name__)

CHUNK = 1024  # lines that are sorted into batches together, and then written
_WORTH_A_BAR = 30  # lines


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "translate",
        help="translate sentences with their photographs",
        description="Print a translation for each sentence. With --nbest or --samples, each line "
        "is a sentence's number from 0, a score and a translation, with tabs between them.",
    )
    parser.set_defaults(run=run)
    models.add_model(parser)
    models.add_sentences(parser)
    search = parser.add_argument_group("search")
    search.add_argument("--beam", type=positive, default=12, help="default: 12")
    search.add_argument("--lenpen", type=float, default=1, help="length penalty (default: 1)")
    several = search.add_mutually_exclusive_group()
    several.add_argument("--nbest", type=positive, metavar="N", help="print the N best")
    several.add_argument("--samples", type=positive, metavar="N", help="draw z N times")
    search.add_argument(
        "--scale", type=float, default=1, help="with --samples, times z's deviation (default: 1)"
    )
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    if not (abs(args.lenpen) <= 10 and math.isfinite(args.scale)):
        raise InputError("--lenpen must be from -10 to 10, and --scale must be finite.")
    a_line_an_image = args.images or (args.image_features and not args.image)
    streams = not (args.sentences or args.input or a_line_an_image) and stdin_is_a_stream()
    job = _Job(args, None if streams else models.read_sentences(args))
    if args.output is None:
        print_chunks(job.chunks)
    else:
        write_chunks(job.chunks, args.output, args.overwrite, job.identity)


class _Job:
    def __init__(self, args: argparse.Namespace, lines: list[str] | None) -> None:
        """`lines` is None for input that is translated as it arrives."""
        self._args, self._lines = args, lines

    @cached_property
    def _translator(self) -> Any:
        return models.load_translator(self._args)

    def identity(self) -> str | None:
        """Changes with anything that would change the output."""
        if self._lines is None:
            return None
        translator, args = self._translator, self._args
        images = translator.engine.image_needs(translator.conditions) and (
            translator.image_source.fingerprints(len(self._lines), args.input)
        )
        search = args.beam, args.lenpen, args.nbest, args.samples, args.scale, args.tokenized
        parts = self._lines, images, search, translator.conditions, translator.engine.fingerprint()
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def chunks(self, done: int) -> Iterator[tuple[int, list[str]]]:
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        args, total = self._args, None if self._lines is None else len(self._lines)
        typed = self._lines is None and sys.stdin.isatty()
        inputs = self._arriving(typed) if self._lines is None else self._known(self._lines, done)
        hidden = typed or (total is not None and total < _WORTH_A_BAR)
        with (
            tqdm(
                total=total, initial=done, unit="line", delay=3, mininterval=1, disable=hidden
            ) as bar,
            logging_redirect_tqdm(),
        ):
            for lines, images in inputs:
                each = len(lines) / (args.samples or 1)
                progress = partial(lambda each, share: bar.update(int(each * share)), each)
                yield len(lines), self._translations(lines, images, done, progress)
                done += len(lines)
                bar.update(done - bar.n)

    def _known(
        self, lines: list[str], done: int
    ) -> Iterator[tuple[list[str], "ServedImages | None"]]:
        translator = self._translator
        images = translator.served(lines, models.checked_input(self._args, translator, lines))
        for start in range(done, len(lines), CHUNK):
            places = range(len(lines))[start : start + CHUNK]
            yield lines[start : start + CHUNK], images and images.select(places)

    def _arriving(self, typed: bool) -> Iterator[tuple[list[str], "ServedImages | None"]]:
        translator = self._translator
        needs = translator.engine.image_needs(translator.conditions)
        image = input_images(translator.image_source, [""], None, needs)
        if needs and not image.present.any():
            logger.info("the sentences have no image")
        if typed:
            print("Type a sentence a line, and end with Ctrl-D.", file=sys.stderr)
        for lines in arriving_lines(CHUNK):
            yield lines, translator.served(lines, image.select([0] * len(lines)))

    def _translations(
        self, lines: list[str], images: "ServedImages | None", first: int, progress: Any
    ) -> list[str]:
        from fairseq_mmvnmt.inference.lines import Search, encode_lines

        args, translator, name = self._args, self._translator, models.input_name(self._args)
        with as_lines_of(name, range(first, first + len(lines))):
            encoded = encode_lines(lines, translator.engine)
        count, scale = args.samples or args.nbest or 1, args.scale if args.samples else None
        found = translator.search(
            encoded, images, Search(count, args.beam, args.lenpen, progress), scale
        )
        printed = []
        for number, translations in enumerate(found, first):
            if doubts := translations[0].doubts:
                place = f"{name}:{number + 1}" if name else f"sentence {number + 1}"
                logger.warning(f"{place}: this line is doubtful: {'; '.join(doubts)}")
            for one in translations:
                several = args.nbest or args.samples
                printed.append(f"{number}\t{one.score:.4f}\t{one.text}" if several else one.text)
        return printed
