"""`mmvnmt train`."""

import argparse
import logging
from functools import partial
from pathlib import Path
from typing import Any

from fairseq_mmvnmt.cli.arguments import add_device, add_seed, chosen_device, positive
from fairseq_mmvnmt.cli.export import add_half
from fairseq_mmvnmt.cli.models import add_user_dir
from fairseq_mmvnmt.cli.prepare import add_corpus, corpus_inputs
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.files import locked

logger = logging.getLogger(__name__)

_SET_HERE = {"--save-dir", "--checkpoint-suffix", "--no-save", "--log-format"}
_OF_RAW_TEXT = [
    "tokenize",
    "tokenized",
    "vocab_size",
    "extractor",
    "extractor_weights",
    "feature_names",
]


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        help="from raw text, and any photographs, to an exported model",
        description="Prepare the corpus, train with fairseq-train, and export the checkpoint that "
        "is best on the validation set. Run it again to go on after a stop. Any other option is "
        "passed on to fairseq-train.",
        allow_abbrev=False,
    )
    parser.set_defaults(run=run, passed_on=[])
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL")
    parser.add_argument("--overwrite", action="store_true", help="replace another job's model")
    add_corpus(parser, languages_required=False)
    parser.add_argument(
        "--root", type=Path, help="the folder of the photographs that --images lists"
    )
    parser.add_argument(
        "--extractor-weights", type=Path, metavar="FILE", help="instead of a download"
    )
    parser.add_argument(
        "--skip-unreadable", action="store_true", help="take a damaged photograph for a missing one"
    )
    parser.add_argument("--data", type=Path, help="a prepared folder, instead of the text")
    parser.add_argument(
        "--language-model",
        action="store_true",
        help="model the text of -t alone, for `rescore --language-model`",
    )

    training = parser.add_argument_group("training")
    length = training.add_mutually_exclusive_group()
    length.add_argument(
        "--updates",
        "--max-update",
        type=positive,
        metavar="N",
        help="default: from the corpus's size",
    )
    length.add_argument("--minutes", type=_minutes, help="of training, which is timed to fit them")
    training.add_argument(
        "--arch", "-a", help="default: cgru_tuned, and then mmvnmt_tuned if there are images"
    )
    training.add_argument(
        "--start-from", "--warm-start", metavar="MODEL", help="one that was trained on --data"
    )
    training.add_argument(
        "--keep",
        choices=["best", "last"],
        default="best",
        help="which checkpoint (default: best; after --ambiguity, always the last)",
    )
    training.add_argument(
        "--ambiguity",
        type=Path,
        metavar="TABLE",
        help="teach the image to decide what this table leaves open",
    )
    add_half(training)
    add_user_dir(training)
    add_seed(training)
    add_device(training)


def _minutes(text: str) -> float:
    if not 0 < float(text) < 1e7:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text!r}")
    return float(text)


def run(args: argparse.Namespace) -> None:
    from fairseq_mmvnmt.portable.exported import MANIFEST, check_replaceable
    from fairseq_mmvnmt.training.work_folder import WorkFolder

    if args.language_model:
        _take_target_text(args)
    _check_options(args)
    model = args.output.resolve() if args.output.name in ("", "..") else args.output
    check_replaceable(model)
    with locked(folder := model.with_name(f"{model.name}.work")):
        work = WorkFolder.open(model, *_identities(args, [model, folder]), args.overwrite)
        if not (work.exported and (model / MANIFEST).exists()):
            _train(args, work, model)
    use = f"translate --path {model} 'A sentence.'"
    use = f"rescore tune --language-model {model} ..." if args.language_model else use
    logger.info(f"{model} is trained. Try: mmvnmt {use}")


def _take_target_text(args: argparse.Namespace) -> None:
    """As a corpus whose two languages are one."""
    from fairseq_mmvnmt.data.folder import FolderRecord

    if not args.target_lang or args.source_lang or args.images or args.features or args.start_from:
        raise InputError("--language-model takes -t, and no -s, images or --start-from.")
    args.source_lang = args.target_lang
    if args.data and not (args.train or args.valid):
        record = FolderRecord.read(args.data)
        args.train, args.valid = str(args.data / "train"), str(args.data / "valid")
        args.data, args.tokenized = None, bool(record and record.tokenized)


def _train(args: argparse.Namespace, work: Any, model: Path) -> None:
    from fairseq_mmvnmt.ambiguity.table import read_table
    from fairseq_mmvnmt.data.folder_codecs import folder_languages
    from fairseq_mmvnmt.images.store import STORE_NAME, ImageStore
    from fairseq_mmvnmt.training.ambiguous_pairs import with_ambiguous_pairs
    from fairseq_mmvnmt.training.commands import Commands
    from fairseq_mmvnmt.training.corpus import check_images_are_listed, make_data
    from fairseq_mmvnmt.training.job import Training
    from fairseq_mmvnmt.training.language_model import make_language_data
    from fairseq_mmvnmt.training.stages import choose_stages
    from fairseq_mmvnmt.training.work_folder import DATA

    table = args.ambiguity and read_table(args.ambiguity)
    choose = partial(choose_stages, args.arch, args.start_from, ambiguity=bool(table))
    choose(None)  # a faulty choice shows before hours of extraction
    last_data = data = args.data or work.path / DATA
    if args.language_model and not data.exists():
        make_language_data(corpus_inputs(args)[0], data)
    given = args.source_lang and not args.language_model
    languages = (args.source_lang, args.target_lang) if given else folder_languages(data)
    if table:
        table.check_languages(languages)
    if not (args.data or data.exists()):
        make_data(*corpus_inputs(args), _extraction(args), args.seed, data)
    other_store = _passed_on(args).get("--image-features")
    if (store := Path(other_store or data / STORE_NAME)).is_file():
        stages = choose(ImageStore(store).extractor)
    else:
        stages = choose("" if other_store else None)
    if len(stages) > 1 and not other_store:
        check_images_are_listed(data)
    if table and not (last_data := work.path / "ambiguous").exists():
        typed = _passed_on(args).get("--upsample-primary", "")
        repeats = int(typed) if typed.isdecimal() else 1
        with_ambiguous_pairs(data, table, repeats, args.seed, last_data)
    commands = Commands(data, languages, args.seed, args.cpu, args.user_dir, stages, args.passed_on)
    Training(work, commands, last_data, args.start_from, args.keep).run(
        args.updates, args.minutes, model, args.half
    )


def _check_options(args: argparse.Namespace) -> None:
    corpus = args.train or args.valid or args.test or args.split or args.images or args.features
    if bool(args.data) == bool(corpus):
        raise InputError("Pass the text, as --train and --valid, or else a prepared --data folder.")
    if bool(args.source_lang) != bool(args.target_lang) or not (args.source_lang or args.data):
        raise InputError("Pass both languages, as -s and -t, or -t with --language-model.")
    if args.start_from and not args.data:
        raise InputError("--start-from needs --data, a folder with that model's subwords.")
    if args.ambiguity and not (args.images or args.features or args.data):
        raise InputError("--ambiguity needs images: pass --images SPLIT=LIST.")
    if args.ambiguity and (
        _passed_on(args).get("--train-subset", "train") != "train"
        or "--image-features" in _passed_on(args)
    ):
        raise InputError(
            "--ambiguity makes its pairs from the data folder's own train split and images, so it "
            "takes no --train-subset and no --image-features."
        )
    if args.root and not args.images:
        raise InputError("--root needs each sentence's photograph: pass --images SPLIT=LIST.")
    for option in _OF_RAW_TEXT if args.data else ():
        if getattr(args, option):
            raise InputError(
                f"--data is prepared already, so --{option.replace('_', '-')} cannot apply."
            )
    if "--max-epoch" in _passed_on(args):
        raise InputError(
            "The learning rate's schedule counts updates. Pass --updates or --minutes."
        )
    if taken := _SET_HERE & _passed_on(args).keys():
        raise InputError(
            f"`mmvnmt train` sets {min(taken)} itself. For another, use fairseq-train."
        )


def _passed_on(args: argparse.Namespace) -> dict[str, str]:
    from fairseq_mmvnmt.training.commands import typed_options

    return typed_options(args.passed_on)


def _extraction(args: argparse.Namespace) -> Any:
    from fairseq_mmvnmt.images.source import ImageSource
    from fairseq_mmvnmt.portable.architectures import ARCHITECTURES
    from fairseq_mmvnmt.training.corpus import Extraction

    photos = ImageSource(
        root=args.root,
        extractor=args.extractor,
        extractor_weights=args.extractor_weights,
        device=chosen_device(args),
    )
    patches = args.arch in ARCHITECTURES and ARCHITECTURES[args.arch].reads_patches
    return Extraction(photos, patches, args.skip_unreadable)


def _identities(args: argparse.Namespace, replaced: list[Path]) -> tuple[str, str, str]:
    """Of the extracted features, of the corpus, and of the whole job."""
    from fairseq_mmvnmt.training.identity import Identity

    identity = Identity(replaced)
    if args.data:
        photographs, corpus = "", identity.of_folder(args.data)
    else:  # the seed draws the invented names
        text, images = corpus_inputs(args)
        photographs = identity.of_photographs(images, _extraction(args))
        corpus = identity.of(identity.of_corpus(text, images), photographs, args.seed)
    named = args.start_from, _passed_on(args).get("--image-features"), args.ambiguity, args.user_dir
    options = args.source_lang, args.target_lang, args.updates, args.minutes, args.arch, args.keep
    passed_on = [*args.passed_on, *["--half"] * args.half]
    files = [name and Path(name) for name in named]
    return photographs, corpus, identity.of(corpus, options, args.seed, passed_on, files)
