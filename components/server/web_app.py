"""What Triptych adds to Gradio's web app: its middleware, the routes under /v1, and MCP's calls."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware

from components.gradio_internals import McpTools
from components.live.services import Services
from components.server.arguments import Endpoint
from components.server.guard import Guard
from components.server.login import Login, Password
from components.server.mcp_tools import answer_tool_calls
from components.server.openai_api.routes import openai_routes
from components.server.plain_calls import PlainCalls


def web_app_options(
    endpoints: Sequence[Endpoint], services: Services, password: Password | None
) -> dict[str, Any]:
    """Return the arguments with which Gradio is to create its FastAPI app."""
    middleware = [Middleware(Guard), Middleware(PlainCalls, endpoints)]
    if password:  # first, so that a stranger's request is not even read
        middleware.insert(0, Middleware(Login, password))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        """Runs once Gradio has made its MCP server, and before the first request."""
        tools = McpTools.of(app)
        if tools:
            answer_tool_calls(tools, endpoints, services)
        yield

    return {
        "middleware": middleware,
        "routes": openai_routes(endpoints, services),
        "lifespan": lifespan,
    }
