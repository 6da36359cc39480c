"""Parses the command line, runs a subcommand, and reports bad input in one message."""

import argparse
import logging
import signal
import sys
import warnings
from collections.abc import Sequence

from fairseq_mmvnmt import __version__
from fairseq_mmvnmt.cli import (
    ambiguate,
    average,
    demo,
    distinctions,
    doctor,
    embed,
    evaluate,
    export,
    features,
    prepare,
    probe,
    rescore,
    run,
    score,
    serve,
    train,
    translate,
)
from fairseq_mmvnmt.errors import InputError, report
from fairseq_mmvnmt.modules.allocator import keep_freed_memory

_COMMANDS = (
    train,
    prepare,
    features,
    distinctions,
    ambiguate,
    translate,
    serve,
    score,
    embed,
    average,
    export,
    evaluate,
    probe,
    rescore,
    run,
    doctor,
    demo,
)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mmvnmt",
        description="Multimodal translation and n-best rescoring.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_parser(commands)
    args, unknown = parser.parse_known_args(arguments)
    if "passed_on" in args:
        args.passed_on = [word for word in unknown if word != "--"]
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")

    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("fairseq_mmvnmt").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # on importing fairseq
    warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")  # its transformer
    # A scheduler's SIGTERM then unwinds as Ctrl-C does, which removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        keep_freed_memory()
        if getattr(args, "user_dir", None):
            from fairseq_mmvnmt.portable.user_code import import_user_dir

            import_user_dir(args.user_dir)
        args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 1
    except KeyboardInterrupt:
        return 130
    except InputError as error:
        report(str(error))
        return 1
    except OSError as error:
        report(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return 1
    return 0
