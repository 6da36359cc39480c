"""`mmvnmt translate`."""

import argparse
import hashlib
import itertools
import logging
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import positive
from fairseq_mmvnmt.cli.arriving_lines import arriving_lines, stdin_is_a_stream
from fairseq_mmvnmt.cli.images import image_source, input_images, repeated_images
from fairseq_mmvnmt.cli.kept_output import print_chunks, write_chunks
from fairseq_mmvnmt.cli.output import add_output
from fairseq_mmvnmt.errors import InputError, as_lines_of

if TYPE_CHECKING:
    from fairseq_mmvnmt.images.sentences import SentenceImages, ServedImages
    from fairseq_mmvnmt.rescoring.one_step import CommandImages, Rescoring

logger = logging.getLogger(__name__)

# Lines are sorted into batches, and then written, a chunk at a time. Each chunk is as long as all
# those before it, so that output begins soon and a stop loses at most half of the work.
FIRST_CHUNK, CHUNK = 64, 1024
_WORTH_A_BAR = 30  # lines


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "translate",
        help="translate sentences with their photographs",
        description="Print a translation for each sentence. With --nbest or --samples, each line "
        "is a sentence's number from 0, a score and a translation, with tabs between them. With "
        "--image repeated, a sentence has a line for each photograph, whose name follows the "
        "number.",
    )
    parser.set_defaults(run=run, each_image=[])
    models.add_model(parser)
    models.add_sentences(parser)
    search = parser.add_argument_group("search")
    search.add_argument("--beam", type=positive, default=12, help="default: 12")
    search.add_argument("--lenpen", type=float, default=1, help="length penalty (default: 1)")
    search.add_argument(
        "--exact",
        action="store_true",
        help="take no short cuts: slower, with about one translation in fifty changed",
    )
    several = search.add_mutually_exclusive_group()
    several.add_argument("--nbest", type=positive, metavar="N", help="print the N best")
    several.add_argument("--samples", type=positive, metavar="N", help="draw z N times")
    search.add_argument(
        "--scale", type=float, default=1, help="with --samples, times z's deviation (default: 1)"
    )
    search.add_argument(
        "--no-rescore",
        action="store_true",
        help="ignore the rescoring weights in the model's folder",
    )
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    if not (abs(args.lenpen) <= 10 and math.isfinite(args.scale)):
        raise InputError("--lenpen must be from -10 to 10, and --scale must be finite.")
    if args.scale != 1 and not args.samples:
        raise InputError("--scale goes with --samples.")
    a_line_an_image = args.images or (args.image_features and not args.image)
    streams = not (args.sentences or args.input or a_line_an_image) and stdin_is_a_stream()
    job = _Job(args, None if streams else models.given_sentences(args))
    if args.output is None:
        print_chunks(job.chunks)
    else:
        write_chunks(job.chunks, args.output, args.overwrite, job.identity)


class _Job:
    def __init__(self, args: argparse.Namespace, lines: list[str] | None) -> None:
        """`lines` is None for input that is translated as it arrives."""
        self._args, self._lines = args, lines
        # With --image repeated, each line is translated once under each of these.
        self._photos: list[str] = args.each_image if len(args.each_image) > 1 else []

    @cached_property
    def _translator(self) -> Any:
        from fairseq_mmvnmt.images.source import ImageSource

        translator = models.load_translator(self._args)
        blind = not translator.engine.image_needs(translator.conditions)
        if blind and self._rescoring and self._rescoring.reads_photographs:
            return replace(translator, image_source=ImageSource())  # they are the rescorer's alone
        return translator

    @cached_property
    def _rescoring(self) -> "Rescoring | None":
        from fairseq_mmvnmt.rescoring.one_step import Rescoring

        args = self._args
        return None if args.no_rescore or args.samples else Rescoring.held_by(args.path)

    @cached_property
    def _rescorers_images(self) -> "CommandImages":
        from fairseq_mmvnmt.rescoring.one_step import CommandImages

        args, device = self._args, str(self._translator.engine.device)
        count = None if self._lines is None else len(self._lines)
        source = image_source(args, device)
        return CommandImages(source, self._photos, args.input, count, args.image_mode)

    @cached_property
    def _needs(self) -> Any:
        return self._translator.engine.image_needs(self._translator.conditions)

    def identity(self) -> str | None:
        """Changes with anything that would change the output."""
        if self._lines is None:
            return None
        translator, args = self._translator, self._args
        sources = [replace(translator.image_source, image=name) for name in self._photos if name]
        images = self._needs and [
            source.fingerprints(len(self._lines), args.input)
            for source in sources or [translator.image_source]
        ]
        search = args.beam, args.lenpen, args.nbest, args.samples, args.scale, args.tokenized
        model = translator.conditions, args.exact, translator.engine.fingerprint()
        rescoring = self._rescoring and self._rescoring.identity(self._rescorers_images)
        parts = self._lines, self._photos, images, search, model, rescoring
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def chunks(self, done: int) -> Iterator[tuple[int, list[str]]]:
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        args, total = self._args, None if self._lines is None else len(self._lines)
        typed = self._lines is None and sys.stdin.isatty()
        inputs = self._arriving(typed) if self._lines is None else self._known(self._lines, done)
        # The first chunk is fetched here, so that loading and checks come before the bar.
        inputs = itertools.chain(list(itertools.islice(inputs, 1)), inputs)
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
        from fairseq_mmvnmt.inference.examples import at_once  # once torch is imported

        shared = self._shared_images() if self._photos else None
        own = models.checked_input(self._args, translator, lines)
        images = translator.served(lines, own) if shared is None else None
        most = CHUNK * at_once(translator.engine.device)
        while done < len(lines):
            start, chunk = done, lines[done : done + min(max(done, FIRST_CHUNK), most)]
            done += len(chunk)
            if shared is None:
                yield chunk, images and images.select(range(start, start + len(chunk)))
            else:
                yield chunk, self._under_each(shared, chunk, start)

    def _arriving(self, typed: bool) -> Iterator[tuple[list[str], "ServedImages | None"]]:
        shared = self._shared_images()
        if self._needs and not shared.present.any():
            logger.info("the sentences have no image")
        if typed:
            print("Type a sentence a line, and end with Ctrl-D.", file=sys.stderr)
        translator, seen = self._translator, []
        done, check_mask = 0, bool(translator.conditions.source_mask) and not typed
        for lines in arriving_lines(CHUNK):
            yield lines, self._under_each(shared, lines, done)
            done += len(lines)
            seen += lines if check_mask else []
        if seen:  # only the end shows that a word list matched nothing
            models.check_sources(self._args, translator, seen)

    def _shared_images(self) -> "SentenceImages":
        """The one or more under which every line is translated."""
        source = self._translator.image_source
        if self._photos and self._needs:
            return repeated_images(source, self._photos, self._needs)
        return input_images(source, [""], None, self._needs)

    def _under_each(
        self, shared: "SentenceImages", lines: list[str], first: int
    ) -> "ServedImages | None":
        import numpy as np

        each = range(len(shared.rows))
        repeated = [line for line in lines for _ in each]
        images = shared.select([*each] * len(lines))
        numbers = np.arange(first, first + len(lines)).repeat(len(each))
        return self._translator.served(repeated, replace(images, numbers=numbers))

    def _translations(
        self, lines: list[str], images: "ServedImages | None", first: int, progress: Any
    ) -> list[str]:
        from fairseq_mmvnmt.inference.lines import Search, encode_lines

        args, translator, name = self._args, self._translator, models.input_name(self._args)
        with as_lines_of(name, range(first, first + len(lines))):
            encoded = encode_lines(lines, translator.engine)
        count, scale = args.samples or args.nbest or 1, args.scale if args.samples else None
        photos = [[photo] for photo in self._photos] or [[]]
        repeated = [line for line in encoded for _ in photos]
        search = Search(count, args.beam, args.lenpen, progress)
        if self._rescoring:
            texts = [line for line in lines for _ in photos]
            shown = self._rescorers_images.of_lines(first, len(lines))
            found = self._rescoring.search(translator, texts, images, search, *shown)
        else:
            found = translator.search(repeated, images, search, scale)
        labels = itertools.product(range(first, first + len(lines)), photos)
        printed = []
        for (number, photo), translations in zip(labels, found, strict=True):
            if doubts := translations[0].doubts:
                place = f"{name}:{number + 1}" if name else f"sentence {number + 1}"
                logger.warning(f"{place}: this line is doubtful: {'; '.join(doubts)}")
            for one in translations:
                columns = photo + ([f"{one.score:.4f}"] if args.nbest or args.samples else [])
                printed.append(
                    "\t".join([str(number), *columns, one.text]) if columns else one.text
                )
        return printed
