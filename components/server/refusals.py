"""Error responses, in the shape that each route's clients read: OpenAI's, or else FastAPI's."""

from starlette.responses import JSONResponse
from starlette.types import Scope

from components.gradio_internals import route_path

OPENAI_PREFIX = "/v1/"


def refusal(scope: Scope, status: int, message: str, code: str | None = None) -> JSONResponse:
    """Return the response that refuses this request. Only OpenAI's shape has a `code`."""
    if route_path(scope).startswith(OPENAI_PREFIX):
        return openai_error(status, message, code=code)
    return JSONResponse({"detail": message}, status)


def openai_error(
    status: int, message: str, param: str | None = None, code: str | None = None
) -> JSONResponse:
    """Return an error as OpenAI's API words one. `param` is the field that is at fault."""
    headers = {}
    error_type = "invalid_request_error"
    if status == 429:
        error_type = "rate_limit_error"
    elif status >= 500:
        error_type = "server_error"
        headers["x-should-retry"] = "false"  # or the client would make the failed run twice more
    error = {"message": message, "type": error_type, "param": param, "code": code}
    return JSONResponse({"error": error}, status, headers)
