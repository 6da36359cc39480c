"""Listening on a socket, and serving the page there."""

import ipaddress
import socket

import fastapi
import gradio as gr
import uvicorn

from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.serving.gate import Gate
from fairseq_mmvnmt.serving.page import STYLE, build_page


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def page_server(translator: Translator, listener: socket.socket) -> uvicorn.Server:
    """Its `run([listener])` serves until it is interrupted.

    `Blocks.launch` is not used, as environment variables can make it open a public link.
    """
    app = gr.mount_gradio_app(
        fastapi.FastAPI(openapi_url=None),
        build_page(translator),
        "/",
        theme=gr.themes.Base(font="system-ui", font_mono="monospace"),
        css_paths=STYLE,
        footer_links=[],
        show_error=False,
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
    )
    own_names = frozenset({"localhost", listener.getsockname()[0]})
    gate = Gate(app, own_names if is_loopback(listener) else None)
    return uvicorn.Server(
        uvicorn.Config(gate, ws="none", log_level="warning", timeout_graceful_shutdown=1)
    )
