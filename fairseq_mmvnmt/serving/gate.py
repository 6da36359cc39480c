"""Lets through to Gradio only what the page itself asks for.

Gradio has routes that store uploads, read files and fetch URLs. It also fetches any URL that is
described as a file in any input, even that of a text box.
"""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairseq_mmvnmt.serving.limits import MAX_CHARACTERS, MAX_MEGABYTES, MAX_PHOTO_BYTES

_PAGE = re.compile(r"/|/config|/theme\.css|/favicon\.ico|/(assets|static)(/[\w-][\w.-]*)+")
_ASK, _LISTEN = "/gradio_api/queue/join", "/gradio_api/queue/data"
_MAX_REQUEST_BYTES = MAX_PHOTO_BYTES * 4 // 3 + 10_000  # base64, and room for the rest
_BASE64 = r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
# The browser then refuses to ask any other host. Gradio's own scripts need the two "unsafe"s.
_POLICY = (
    "default-src 'self' data:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'"
)


class _Photo(BaseModel):
    photo: Annotated[str, Field(pattern=_BASE64)] | None


class _Question(BaseModel):
    """All that is passed on of a request to translate."""

    data: tuple[Annotated[str, Field(max_length=MAX_CHARACTERS)]]
    event_data: _Photo
    fn_index: int
    trigger_id: int | None = None
    session_hash: Annotated[str, Field(max_length=64)]


@dataclass(frozen=True)
class Gate:
    app: ASGIApp
    host_names: frozenset[str] | None  # that the page may be called by; None for any

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        try:
            unread = [await self._checked_body(Request(scope, receive))]
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            return await response(scope, receive, send)
        except ClientDisconnect:
            return

        async def receive_checked() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        if scope["path"] != _LISTEN:
            scope["query_string"] = b""  # the front page's can name a stored session to open
        await self.app(scope, receive_checked, send_with_policy)

    async def _checked_body(self, request: Request) -> bytes:
        # Another site could point its own name at this machine, and so read the page's answers.
        if self.host_names and request.url.hostname not in self.host_names:
            raise HTTPException(403, "Open this page at the address that mmvnmt serve printed.")
        path = request.scope["path"]
        if request.method == "GET" and (path == _LISTEN or _PAGE.fullmatch(path)):
            return b""
        if (request.method, path) != ("POST", _ASK):
            raise HTTPException(404)
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise HTTPException(403, "Only the page itself may ask for a translation.")
        body = bytearray()
        async for part in request.stream():
            body += part
            if len(body) > _MAX_REQUEST_BYTES:
                raise HTTPException(413, f"A photograph may have up to {MAX_MEGABYTES} MB.")
        try:
            return _Question.model_validate_json(body).model_dump_json().encode()
        except ValidationError:
            rule = f"Send up to {MAX_CHARACTERS} characters of text, and a photograph in base64."
            raise HTTPException(400, rule) from None
