"""Parses the command line, runs a subcommand, and reports bad input in one message."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence

from fairseq_mmvnmt import __version__
from fairseq_mmvnmt.cli import demo, embed, features, prepare, probe, rescore, score, translate
from fairseq_mmvnmt.errors import InputError, report


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mmvnmt",
        description="Multimodal translation and n-best rescoring. "
        "Training and search run through fairseq-train and fairseq-generate.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (prepare, features, translate, score, embed, probe, rescore, demo):
        command.add_parser(commands)
    args = parser.parse_args(arguments)

    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("fairseq_mmvnmt").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # on importing fairseq
    try:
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
