"""Answering MCP's tool calls with real pictures and sound.

Gradio lists the tools and serves the transports. Its own way of calling one would return a repr as
text, make every caller look like the server itself, and not stop a run whose caller has left.
"""

from collections.abc import Generator, Sequence
from contextlib import aclosing, closing
from typing import Any

from mcp import types
from starlette.requests import Request

import pipelines
from components.gradio_internals import McpTools
from components.live.services import Services
from components.server.arguments import Endpoint
from components.server.calls import (
    as_gradio_request,
    describe_result,
    iterate_in_threads,
    run_in_turn,
)
from components.server.mcp_content import Content, as_text, to_content
from pipelines.core.errors import wrap_unexpected_errors


def answer_tool_calls(tools: McpTools, endpoints: Sequence[Endpoint], services: Services) -> None:
    """Replace the function that Gradio's MCP server calls a tool with."""
    server = tools.server
    by_kind = {endpoint.kind: endpoint for endpoint in endpoints}

    def call(
        name: str, arguments: dict[str, Any], request: Request
    ) -> Generator[pipelines.Progress | list[Content], None, None]:
        """Yield a call's progress, and then its answer."""
        offered = tools.offered()
        if name not in offered:
            raise pipelines.InputError(
                f"Unknown tool {name!r:.40}. Choose from: {', '.join(offered)}."
            )
        recipe = by_kind[offered[name]].to_recipe(arguments)
        page = tools.page_address(request)
        with closing(run_in_turn(recipe, services, as_gradio_request(request))) as events:
            for event in events:
                if isinstance(event, pipelines.Progress):
                    yield event
                elif isinstance(event, pipelines.Result):
                    yield to_content(event, describe_result(recipe, event, services), page)

    async def report(progress: pipelines.Progress, report_count: int) -> None:
        context = server.request_context
        if context.meta and context.meta.progressToken is not None:
            await context.session.send_progress_notification(
                context.meta.progressToken,
                progress=report_count,  # it must always rise, and a run's stages each start at 0
                message=_describe(progress),
                related_request_id=str(context.request_id),
            )

    @server.call_tool(validate_input=False)  # a recipe's own messages say more than the schema's
    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        request = server.request_context.request
        assert request is not None  # both transports are over HTTP
        content: list[Content] = []
        report_count = 0
        try:
            with wrap_unexpected_errors():
                async with aclosing(iterate_in_threads(call(name, arguments, request))) as items:
                    async for item in items:
                        if isinstance(item, pipelines.Progress):
                            report_count += 1
                            await report(item, report_count)
                        else:
                            content = item
        except pipelines.TriptychError as error:
            return types.CallToolResult(content=[as_text(error.visitor_message)], isError=True)
        return types.CallToolResult(content=[*content])


def _describe(progress: pipelines.Progress) -> str:
    if progress.unit == "gpu":
        return "waiting for a GPU"
    return f"{progress.unit} {progress.done} of {progress.total}"
