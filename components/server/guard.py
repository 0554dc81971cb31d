"""What the server refuses before Gradio reads it."""

import json
from tempfile import SpooledTemporaryFile
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from components.gradio_internals import route_path
from components.server.refusals import refusal
from pipelines.core.sizes import has_too_many_values

MB = 2**20
MAX_UPLOAD_BYTES = 50 * MB
MAX_UPLOAD_REQUEST_BYTES = 64 * MB  # of the files that are uploaded together
MAX_REQUEST_BYTES = 16 * MB  # of a request that is no upload; a data: URL must fit in it
MAX_BYTES_IN_MEMORY = MB // 4  # of a request that is still arriving; the rest waits on disk


class Guard:
    """Middleware that refuses a request which is too large, or which names a file elsewhere.

    Gradio would read a request of any size, and download any public file that one names.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        path = route_path(scope)
        if path == "/gradio_api/upload" or (path == "/v1/images/edits" and is_multipart(scope)):
            await self.app(scope, _limit_upload(receive), send)
            return

        body = await _read_body(receive)
        refused = _refusal_of(scope, body)
        if refused:
            await refused(scope, receive, send)
            return
        await self.app(scope, receive_again(body, receive), send)


def is_multipart(scope: Scope) -> bool:
    """Whether a request's body is a form that may have files."""
    content_type = Headers(scope=scope).get("content-type", "")
    return content_type.lower().startswith("multipart/form-data")


def receive_again(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that gives a body which has been read already, and then what follows."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_body_first() -> Message:
        return unread.pop() if unread else await receive()

    return receive_body_first


def _limit_upload(receive: Receive) -> Receive:
    """Gradio limits each file of an upload, but neither their sum nor the parts that are none."""
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_UPLOAD_REQUEST_BYTES:
            text = f"Files that are uploaded together may have {MAX_UPLOAD_REQUEST_BYTES // MB} MB."
            raise HTTPException(413, text)
        return message

    return receive_within_limit


async def _read_body(receive: Receive) -> bytes:
    """Read a request's body, but stop as soon as it is over the limit."""
    with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as body:
        has_more = True
        while has_more and body.tell() <= MAX_REQUEST_BYTES:
            message = await receive()
            body.write(message.get("body", b""))
            has_more = message.get("more_body", False)
        body.seek(0)
        return body.read()


def _refusal_of(scope: Scope, body: bytes) -> JSONResponse | None:
    if len(body) > MAX_REQUEST_BYTES:
        text = f"A request may have {MAX_REQUEST_BYTES // MB} MB. Upload larger files."
        return refusal(scope, 413, text)
    if has_too_many_values(body):
        return refusal(scope, 413, "This request has more values in it than any recipe has.")
    if _names_a_remote_file(body):
        return refusal(scope, 400, "This server fetches nothing. Upload the file itself.")
    return None


def _names_a_remote_file(body: bytes) -> bool:
    paths = []

    def collect_path(fields: dict[str, Any]) -> None:
        paths.append(fields.get("path"))

    try:
        json.loads(body, object_hook=collect_path)
    except (ValueError, RecursionError):  # a login form, or something that Gradio will refuse
        return False
    return any(isinstance(path, str) and path.startswith(("http://", "https://")) for path in paths)
