"""With --auth, the login in front of every route.

Gradio checks it route by route, leaves some open, such as cancel, and knows only its own cookie.
"""

import hmac
import secrets
from base64 import b64decode
from contextvars import ContextVar
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from components.files import FILE_ROUTE
from components.gradio_internals import (
    add_login_cookie,
    has_login_cookie,
    log_out_this_browser_only,
    route_path,
)
from components.live.visitors import address_of
from components.server.password_delay import PasswordDelay
from components.server.refusals import refusal

# What the login form is made of, and the call by which Gradio starts itself.
OPEN_PATHS = {
    "/",
    "/login",
    "/login/",
    "/favicon.ico",
    "/manifest.json",
    "/robots.txt",
    "/theme.css",
    "/gradio_api/startup-events",
}
OPEN_FOLDERS = ("/assets/", "/static/", "/svelte/")
NOT_LOGGED_IN = "This server needs its login. Give USER:PASSWORD as the API key."
SIGNING_KEY = secrets.token_bytes(32)  # so a signed address ends with the server
# Of the request that is being handled. Gradio does not tell its login form's check who is asking.
CURRENT_ADDRESS: ContextVar[str] = ContextVar("current address")


class Password:
    """Checks the one login that all visitors share, and slows down whoever gets it wrong."""

    def __init__(self, user: str, password: str) -> None:
        self.user = user
        self._password = password
        self._delay = PasswordDelay()

    async def check_form(self, user: str, password: str) -> bool:
        """Whether the login form was filled in rightly."""
        given = f"{user}\0{password}".encode(errors="replace")
        return await self._check(given, f"{self.user}\0{self._password}")

    async def check_header(self, authorization: str) -> bool:
        """Whether a header has the login as `curl -u` sends it, or as an API key."""
        scheme, _, credentials = authorization.partition(" ")
        given = credentials.strip().encode("latin-1")  # the bytes as they were sent
        if scheme.lower() == "basic":
            try:
                given = b64decode(given)
            except ValueError:
                return False
        if not given:  # no guess, so it costs nothing
            return False
        return await self._check(given, f"{self.user}:{self._password}", self._password)

    async def _check(self, given: bytes, *accepted: str) -> bool:
        is_right = any(hmac.compare_digest(given, each.encode()) for each in accepted)
        await self._delay.wait(CURRENT_ADDRESS.get(), is_right)
        return is_right


class Login:
    """Middleware that lets through only a request with Gradio's cookie, or with the password."""

    def __init__(self, app: ASGIApp, password: Password) -> None:
        self.app = app
        self.password = password
        self.token = secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._choose_answer(Request(scope)) if scope["type"] == "http" else self.app
        await answer(scope, receive, send)

    async def _choose_answer(self, request: Request) -> ASGIApp:
        """Return the app, or else the response that refuses this request."""
        CURRENT_ADDRESS.set(address_of(request))
        path = route_path(request.scope)
        if path == "/logout":
            log_out_this_browser_only(request)
            return self.app
        try:
            is_let_in = await self._let_in(request)
        except HTTPException as error:
            response = refusal(request.scope, 429, error.detail, "rate_limit_exceeded")
            response.headers.update(error.headers or {})
            return response
        if is_let_in:
            request.scope["user"] = self.password.user
        elif not (path in OPEN_PATHS or path.startswith(OPEN_FOLDERS)):
            return refusal(request.scope, 401, NOT_LOGGED_IN, "invalid_api_key")
        return self.app

    async def _let_in(self, request: Request) -> bool:
        if await has_login_cookie(request):
            return True
        authorization = request.headers.get("authorization", "")
        if _is_signed_download(request) or await self.password.check_header(authorization):
            add_login_cookie(request, self.password.user, self.token)
            return True
        return False


def sign(file_address: str) -> str:
    """Return a file's address with a signature, which lets its holder fetch that one file.

    OpenAI's URLs are like this, so its clients fetch a picture without sending their key.
    """
    return f"{file_address}?signature={_signature('/' + unquote(file_address))}"


def _is_signed_download(request: Request) -> bool:
    path = route_path(request.scope)
    given = request.query_params.get("signature", "").encode()
    return path.startswith(f"/{FILE_ROUTE}") and hmac.compare_digest(
        given, _signature(path).encode()
    )


def _signature(path: str) -> str:
    return hmac.new(SIGNING_KEY, path.encode(), "sha256").hexdigest()
