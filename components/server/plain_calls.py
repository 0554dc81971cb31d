"""Checking the calls that reach Gradio's endpoints as plain HTTP, such as from curl."""

import json
import re
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from components.gradio_internals import route_path
from components.server.arguments import Endpoint, refuse_unknown_keys
from components.server.guard import receive_again
from components.server.refusals import refusal
from pipelines import InputError

# With "v2" the arguments are given by name, and without it as a list.
CALL_PATH = re.compile(r"/gradio_api/call/(?P<by_name>v2/)?(?P<kind>[^/]+)/?")


class PlainCalls:
    """Middleware that names an unknown key or endpoint, to which Gradio would answer a bare 500.

    It also lets a list of arguments end early.
    """

    def __init__(self, app: ASGIApp, endpoints: Sequence[Endpoint]) -> None:
        self.app = app
        self.arguments = {endpoint.kind: list(endpoint.arguments) for endpoint in endpoints}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = CALL_PATH.fullmatch(route_path(scope)) if scope.get("method") == "POST" else None
        if not call:
            await self.app(scope, receive, send)
            return
        if call["kind"] not in self.arguments:
            choices = ", ".join(self.arguments)
            message = f"Unknown endpoint {call['kind']!r:.40}. Choose from: {choices}."
            await refusal(scope, 404, message)(scope, receive, send)
            return

        names = self.arguments[call["kind"]]
        try:
            fields = await read_json_object(Request(scope, receive))
            if call["by_name"]:
                refuse_unknown_keys(fields, names)
            else:
                fields["data"] = _fill_up(fields.get("data"), len(names))
        except InputError as error:
            await refusal(scope, 422, error.visitor_message)(scope, receive, send)
            return
        await self.app(scope, receive_again(json.dumps(fields).encode(), receive), send)


async def read_json_object(request: Request) -> dict[str, Any]:
    """Return the JSON object that is a request's body, or raise an error that says why not."""
    # Without this, a form on any website could start runs on its visitor's own server.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise InputError("Send JSON, with the header Content-Type: application/json.")
    try:
        fields = await request.json()
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request is not JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError("The request must be a JSON object.")
    return fields


def _fill_up(values: object, count: int) -> list[Any]:
    if not isinstance(values, list) or len(values) > count:
        raise InputError(
            f'"data" must be a list of at most {count} arguments. To give them by name, put v2/ '
            "before the endpoint's name."
        )
    return [*values, *[None] * (count - len(values))]
