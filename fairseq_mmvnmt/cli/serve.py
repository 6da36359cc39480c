"""`mmvnmt serve`."""

import argparse
import logging
import socket
from typing import Any

from fairseq_mmvnmt.cli import models
from fairseq_mmvnmt.cli.arguments import add_device, chosen_device
from fairseq_mmvnmt.cli.images import add_image_reading
from fairseq_mmvnmt.errors import InputError, needs_extra

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="try a model in the browser",
        description="Serve a page that translates a sentence with and without a photograph.",
    )
    parser.set_defaults(run=run)
    models.add_path(parser)
    add_image_reading(parser.add_argument_group("images"))
    parser.add_argument(
        "--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine can reach"
    )
    parser.add_argument("--port", type=int, default=7860, help="0 for any free one (default: 7860)")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    with _listener(args.host, args.port) as listener:  # first, as loading takes seconds
        with needs_extra("serve"):
            from fairseq_mmvnmt.serving.server import is_loopback, page_server
        server = page_server(_ready_translator(args), listener)
        host, port = listener.getsockname()[:2]
        if not is_loopback(listener):
            logger.warning("the page has no password: anyone who can reach this machine can use it")
        print(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", flush=True)
        logger.info("open that address in a browser, and end with Ctrl-C")
        server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    if not host:  # which a socket takes for every address
        raise InputError("--host is empty. Give an address, or leave it out.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} of {host}: {error}\nPass another --port or --host."
        ) from None


def _ready_translator(args: argparse.Namespace) -> Any:
    """It has read one picture, so that a fault of its extractor shows now and not on the page."""
    import numpy as np

    from fairseq_mmvnmt.inference.translator import Translator

    translator = Translator.load(
        args.path,
        args.data,
        device=chosen_device(args),
        exact=True,  # so that only the photograph can make two translations differ
        image_mode=args.image_mode,
        extractor=args.extractor,
        extractor_weights=args.extractor_weights,
    )
    if translator.engine.image_needs(translator.conditions):
        translator.served(["."], [np.zeros((8, 8, 3), np.uint8)])
    return translator
