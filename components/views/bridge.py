"""The server's end of bridge.js: the browser sends actions, and pulls the views that changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any, NamedTuple, Self

import anyio
import gradio as gr

from components.controls import Values
from components.gradio_internals import set_current_request
from components.live.history import History
from components.live.services import Services
from components.live.session import Session, View, next_version
from components.views.rendering import render
from pipelines import TriptychError
from pipelines.core.entry import ModelEntry
from pipelines.core.errors import wrap_unexpected_errors

POLL_SECONDS = 10  # the longest that a request for changes is held open
# For every event of the page. It passes the widgets' values as they were sent, because Gradio's
# own checks name no field, and some of them fail without a word.
PAGE_EVENT: dict[str, Any] = {
    "api_visibility": "private",
    "show_progress": "hidden",
    "preprocess": False,
    "queue": False,
}
# For an event that may raise `gr.Error`, whose text Gradio shows only if the event was queued.
REFUSABLE_EVENT: dict[str, Any] = {**PAGE_EVENT, "queue": True, "concurrency_limit": None}
# For after an event that has set some controls.
OPEN_SCRIPT = "() => { triptych.showOpenTab(); }"


class Action(NamedTuple):
    """One thing that the visitor did."""

    sequence: int  # counts the page's actions, since they may arrive out of order
    name: str
    value: Any

    @classmethod
    def from_event(cls, event: gr.EventData) -> Self:
        """Read the action that bridge.js sent with a Gradio event."""
        return cls(int(event.sequence), str(event.name), event.value)


ActionHandler = Callable[[Session, Action], None]


class SessionFinder:
    """Finds the open page that an event is from, and the visitor whom that page belongs to."""

    def __init__(self, services: Services) -> None:
        self.services = services
        # The key and the secret are fixed so that it outlives a restart. They protect nothing.
        self.secret = gr.BrowserState("", storage_key="triptych-visitor", secret="triptych")

    @contextmanager
    def changing(self, values: Values, request: gr.Request) -> Iterator[Session]:
        """Yield an event's page, to change its state. An error becomes a toast."""
        session = self.session(values, request)
        with session.changing(), errors_as_toasts():
            yield session

    def session(self, values: Values, request: gr.Request) -> Session:
        """Return an event's page. `values` has the secret, which a restarted server has lost."""
        session = self.services.session(request.session_hash)
        history = History(values[self.secret] or session.secret, request.username)
        if history.visitor != session.history.visitor:
            session.secret = values[self.secret] or session.secret
            session.history = history
        return session

    def on_submit(
        self,
        source: gr.HTML,
        handle: Callable[[Session, Action, Values], None],
        inputs: set[Any],
        entries: Sequence[ModelEntry],
    ) -> None:
        """Handle an event source's actions that read the controls, and may run these models."""

        def submitted(values: Values, event: gr.EventData, request: gr.Request) -> None:
            session = self.session(values, request)
            with session.handling_action(), errors_as_toasts():
                handle(session, Action.from_event(event), values)

        # Gradio's queue only slows this event, which returns at once. But only a queued event
        # brings the header by which ZeroGPU knows whose quota to use.
        has_quota = any(self.services.engine.spends_quota(entry) for entry in entries)
        options = REFUSABLE_EVENT if has_quota else PAGE_EVENT
        event = source.submit(submitted, {*inputs, self.secret}, trigger_mode="multiple", **options)
        # The poll that was waiting for it may have timed out.
        event.then(None, js="() => { triptych.poll(); }")


def view(view_id: str, first_html: str = "", css_class: str = "") -> gr.HTML:
    """Render a place here that a `View` of the same id can fill."""
    return gr.HTML(
        first_html,
        elem_id=view_id,
        elem_classes=["view", *css_class.split()],
        apply_default_css=False,
        js_on_load=f"triptych.addView({view_id!r}, props);",
    )


def ask_browser(request: str | None, facts: object) -> View:
    """Return a view that makes controls.js do something once, each time that `facts` change."""
    if request is None:
        return View(None, lambda: "")
    return View((request, facts), lambda: f'<i data-request="{request} {next_version()}"></i>')


def event_source(target: str) -> gr.HTML:
    """Render an unseen component, whose events bridge.js triggers for one part of the page.

    Its `submit` is for an action that reads the controls, and its `apply` for one that sets them.
    """
    script = f"triptych.addEventSource({target!r}, trigger); // 'submit' 'apply'"
    return gr.HTML("", elem_classes="unseen", js_on_load=script)


def add_bridge(services: Services, handlers: Mapping[str, ActionHandler]) -> None:
    """Render the unseen component that takes the actions which need no control, and the polls."""

    async def find_session(request: Any) -> Session:
        set_current_request(gr.Request(request))  # which decides the limits
        body = await request.json()
        return services.session(body["session_hash"])

    async def act(message: dict[str, Any], request: gr.Request) -> None:
        session = await find_session(request)
        action = Action(int(message["sequence"]), str(message["name"]), message.get("value"))

        def handle() -> None:
            with session.handling_action():
                handlers[message["target"]](session, action)

        await anyio.to_thread.run_sync(handle)

    async def poll(message: dict[str, Any], request: gr.Request) -> dict[str, Any]:
        return await answer_poll(await find_session(request), message["seen"], message["sent"])

    script = "triptych.connect(server);"
    gr.HTML("", elem_classes="unseen", js_on_load=script, server_functions=[act, poll])


async def answer_poll(session: Session, seen: Mapping[str, int], sent: int) -> dict[str, Any]:
    """Return the views that have changed, and whether the browser must ask again without any."""
    was_working = session.is_working  # a job may end just as the wait times out
    changed = await session.wait_for_changes(seen, sent, POLL_SECONDS)
    views = await anyio.to_thread.run_sync(_render_views, changed) if changed else {}
    return {"views": views, "is_working": was_working or session.is_working}


@contextmanager
def errors_as_toasts() -> Iterator[None]:
    """Raise Triptych's errors as `gr.Error`, the only kind whose text reaches the visitor."""
    try:
        with wrap_unexpected_errors(gr.Error):
            yield
    except TriptychError as error:
        message = escape(error.visitor_message, quote=False)  # Gradio shows it as HTML
        raise gr.Error(message, print_exception=False) from None


def _render_views(views: Mapping[str, tuple[int, View]]) -> dict[str, dict[str, Any]]:
    rendered = {}
    for view_id, (version, changed) in views.items():
        try:
            with wrap_unexpected_errors():
                html = changed.render()
        except TriptychError as error:
            html = render("status", "lines", error=error.visitor_message)
        rendered[view_id] = {"version": version, "html": html}
    return rendered
